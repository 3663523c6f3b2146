"""The identity of a bug: a pure function of one failure and of the experiments made on it."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from dataclasses import dataclass

from torchtrip.harness.identity.signature import Cause, Symptom
from torchtrip.harness.needs import IN_PLACE, TRY, TYPE, named, operators
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.verdicts import Kind

# Below this relative error a result is right as far as float32 goes, which points to another bug than a
# result that is plainly wrong.
SLIGHT = 1e-4
# In `how`: random numbers do not show the failure.
RARE_VALUES = "rare values"
# In `how`: the relative error is below SLIGHT.
SLIGHTLY = "slightly"
# In `how`: one call of a needed operator is right, and it takes a second.
TWICE = "twice"


@dataclass(frozen=True)
class Key:
    """Two failures are one bug when their keys are equal, and never otherwise."""

    # The shortest failing path, with only the options that it needs. Empty in a key from format 1.
    path: str
    # From coarse to fine: the stage, and then the pass where one is known.
    culprit: tuple[str, ...]
    kind: Kind
    message: str = ""
    needs: Cause = ()
    # How a silent result is wrong, as in "int64 to int32".
    how: tuple[str, ...] = ()
    saved_with: str | None = None
    # What tells apart cases that were not reduced: the digest of the case, or how flaky it is.
    unreduced: str | None = None

    def __post_init__(self) -> None:
        if not self.culprit:
            raise ValueError("a key needs a culprit")

    @property
    def stage(self) -> str:
        return self.culprit[0]

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.stage, self.kind, self.message)

    def in_format_1(self) -> Key:
        """The key that an entry of format 1 has for this failure, whose signature said less."""
        needs = () if self.symptom.is_specific else self.needs
        return dataclasses.replace(self, path="", culprit=self.culprit[:1], needs=needs, how=())

    def signature(self, kind: Kind | None = None) -> str:
        parts = (
            Symptom(self.stage, kind or self.kind, self.message).signature(),
            self.needs and f"needs {', '.join(self.needs)}",
            ", ".join(self.how),
            self.culprit[1:] and f"in {', '.join(self.culprit[1:])}",
            self.path not in ("", self.stage) and f"on {self.path}",
            self.unreduced,
            self.saved_with and f"saved with {self.saved_with}",
        )
        return " | ".join(part for part in parts if isinstance(part, str) and part)

    def folder_name(self) -> str:
        """It depends on the key alone, so that shards and git branches agree on it."""
        ordered = sorted(map(named, self.needs), key=lambda need: not need.is_operator)
        words = " ".join(need.name for need in ordered) or self.message.partition(": ")[2] or self.message
        slug = "-".join(re.findall(r"[a-z0-9_]+", words.lower())[:4])[:40].strip("-_")
        stage = re.sub(r"[^\w-]", "-", self.stage)
        return "-".join(filter(None, (stage, self.kind, slug, digest(self.signature())[:6])))


def digest(content: str | bytes) -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    # Git may change line ends.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:12]


def key_of(
    path: str,
    symptom: Symptom,
    mismatch: Mismatch,
    cause: Cause,
    *,
    passes: tuple[str, ...] = (),
    rare_values: bool = False,
    twice: bool = False,
    calls: tuple[str, ...] = (),
    source: str = "",
) -> Key:
    """For a reduced failure."""
    how = _how(mismatch)
    if rare_values:
        how += (RARE_VALUES,)
    if twice and not symptom.is_specific:
        how += (TWICE,)
    if calls and not symptom.is_specific:
        # Without them "needs py:try" would claim every function that raises where eager does not.
        how += (f"calls {' and '.join(calls)}",)
    if _says_nothing(cause, calls, mismatch) and not symptom.is_specific:
        # Only the same reduced case is then known to be the same bug.
        how += (f"as in {digest(source)}",)
    return Key(
        Path(path).with_sorted_options(),
        (symptom.stage, *passes),
        *symptom.effect,
        _needs(symptom, cause),
        how,
    )


def unreduced_key(path: str, symptom: Symptom, mark: str) -> Key:
    return Key(Path(path).with_sorted_options(), (symptom.stage,), *symptom.effect, unreduced=mark)


def unreduced_mark(source: str) -> str:
    return f"unreduced {digest(source)}"


def flaky_mark(rate: float) -> str:
    """One that has never failed alone fails no run, so it must not stand for one that has."""
    return "flaky" if rate else "seen once"


def _says_nothing(cause: Cause, calls: tuple[str, ...], mismatch: Mismatch) -> bool:
    """Every lost write needs an in-place one, and no arithmetic on tensors explains a wrong Python value."""
    is_python = mismatch.expected is not None and mismatch.expected.type != "tensor"
    is_unexplained = not calls and all(named(need).family == "any" for need in cause)
    # These two only show that some statement has raised.
    only_catches = not calls and TRY in cause and {*cause} <= {TRY, TYPE}
    return cause == (IN_PLACE,) or (is_python and is_unexplained) or only_catches


def _needs(symptom: Symptom, cause: Cause) -> Cause:
    """A message that says what went wrong stands for the data and options, but not for what provoked it."""
    if not symptom.is_specific:
        return cause
    alone = tuple(need for need in cause if named(need).stands_alone)
    return alone or operators(cause) or tuple(need for need in cause if named(need).family in ("py", "class"))


def _how(mismatch: Mismatch) -> tuple[str, ...]:
    expected, actual, elements = mismatch.expected, mismatch.actual, mismatch.elements
    if mismatch.error or not (expected and actual):
        return ()
    if expected.type != actual.type:
        return (f"{expected.type} to {actual.type}",)
    if expected.dtype != actual.dtype:
        return (f"{expected.dtype} to {actual.dtype}",)
    if expected.shape is not None and actual.shape is not None and len(expected.shape) != len(actual.shape):
        return ("more dimensions" if len(actual.shape) > len(expected.shape) else "fewer dimensions",)
    if actual.shares_memory is not None:
        return ("shares memory" if actual.shares_memory else "copies",)
    is_slight = elements and elements.relative is not None and elements.relative < SLIGHT
    return (SLIGHTLY,) if is_slight else ()
