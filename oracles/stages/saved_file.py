"""A file that was saved elsewhere becomes a stage that loads it in place of converting.

Its inputs are matched to the model's by name, and then by position.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import pkgutil
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, CaseError
from torchtrip.oracles.eager.observe import snapshot
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import error_text, names, words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.result import ARTIFACT_MISFIT
from torchtrip.oracles.types.stage import Aspect, Rule, Stage, Unloadable, Unsupported
from torchtrip.oracles.types.words import input_name

INPUT_SPECIALIZED = Rule(
    "artifact-input-specialized",
    "the file has baked in a size, a dtype or a Python value of call 0, and rejects this call",
)
# In a capture's `notes`: the file's path, sentences for the result, and whether an input has been cast.
FILE, REMARKS, CAST = "file", "remarks", "cast"
HALVES = (torch.float16, torch.bfloat16)


class Misfit(CaseError):
    """The file is of no known format, or does not take the model's inputs."""

    rule = ARTIFACT_MISFIT


@dataclass(frozen=True)
class Slot:
    """One input of a file. What the file does not say is None."""

    name: str = ""
    dtype: torch.dtype | None = None
    # A dimension that may change is None.
    shape: tuple[int | None, ...] | None = None
    is_optional: bool = False

    def fitted(self, value: Any, casts: Collection[tuple[torch.dtype, torch.dtype | None]]) -> Any:
        """A format with no complex numbers takes each as a pair."""
        if not (isinstance(value, torch.Tensor) and self.dtype):
            return value
        if value.is_complex() and self.dtype.is_floating_point:
            value = torch.view_as_real(value.resolve_conj())
        return value.to(self.dtype) if (value.dtype, self.dtype) in casts else value

    def objection(self, value: Any) -> str | None:
        if self.dtype is None:
            return None
        if not isinstance(value, torch.Tensor):
            return f"a tensor, and is given {type(value).__name__}"
        shape = self.shape if self.shape is not None else tuple(value.shape)
        fits = len(shape) == value.dim() and all(
            a in (None, b) for a, b in zip(shape, value.shape, strict=True)
        )
        if fits and value.dtype == self.dtype:
            return None
        return f"{_form(self.dtype, shape)}, and is given {_form(value.dtype, value.shape)}"


def _form(dtype: torch.dtype, shape: Iterable[int | None]) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in shape)
    return f"{str(dtype).removeprefix('torch.')}[{sizes}]"


def stage_for(file: str) -> Stage:
    """The name tells most formats, and the archive's members tell the rest. Raises Misfit."""
    if not os.path.isfile(file):
        raise Misfit(f"there is no file {file}")
    file, suffix = os.path.abspath(file), os.path.splitext(file)[1].lower()
    formats, held = backends.saved_formats(), members(file)
    by_name = [loader for loader, kind in formats.items() if suffix in kind.suffixes]
    if not by_name:
        raise Misfit(
            f"{file} is of no known format: its name must end in {', '.join(backends.saved_suffixes())}"
        )
    by_members = [
        loader for loader, kind in formats.items() if any(re.search(kind.member, name) for name in held)
    ]
    # A later backend may put its own members into an earlier one's archive.
    found: Stage = pkgutil.resolve_name((by_members or by_name)[-1])(file)
    return found


def members(file: str) -> list[str]:
    """Empty for a file that is no archive. If it should be one, its loader says so."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return []


def model_name(file: str, member: str) -> str:
    """An archive may hold several models. `member` is a pattern whose group is the name of each."""
    found = sorted({name[1] for text in members(file) if (name := re.search(member, text))})
    usual = [name for name in ("model", "forward") if name in found]
    if len(found) > 1 and not usual:
        raise Misfit(f"{file} holds {', '.join(found)}. Save the one to check alone, or name it model.")
    return (usual or found or ["model"])[0]


def stage(
    file: str, gives: str, load: Callable[[Capture], Any], loses: Iterable[Aspect] = (), **fields: Any
) -> Stage:
    def apply(model: Any, capture: Capture) -> Any:
        capture.notes[FILE] = file
        try:
            return load(capture)
        except (CaseError, Unsupported):
            raise
        except Exception as error:
            raise Unloadable from error

    never = {
        Aspect.ATTRIBUTES,
        Aspect.ALIASING,
        Aspect.GRADIENT,
        Aspect.EXCEPTIONS,
        Aspect.RANDOM,
    }
    # The gate pairs the outputs itself, plain values too.
    return Stage(
        "artifact",
        MODULE,
        gives,
        apply=apply,
        loses=frozenset({*never, *loses} - {Aspect.STRUCTURE}),
        **fields,
    )


def by_name(
    theirs: Sequence[str], ours: Mapping[Where, str], mapping: Mapping[str, Any]
) -> list[Where | None]:
    """For each of a file's names, the place of eager's that it means. `mapping` is `FILE_NAMES`."""
    meant = [names.renamed(name, mapping) for name in theirs]
    found: list[Where | None] = [None] * len(theirs)
    for read in (lambda name: " ".join(words.parts_of(name)), names.meaning):
        left = {read(name): place for place, name in ours.items() if place not in found}
        pairs = zip(found, meant, theirs, strict=True)
        found = [place or left.pop(read(own or name), None) for place, own, name in pairs]
    for place, own, name in zip(found, meant, theirs, strict=True):
        if own and not place:
            some = ", ".join(list(ours.values())[:6])
            raise Misfit(f"FILE_NAMES gives {name} as {own}, which is none of the model's, such as {some}")
    return found


def _pair(slots: Sequence[Slot], places: Sequence[Where], mapping: Mapping[str, Any]) -> list[Where | None]:
    """For each slot its place. What is left on both sides goes by position, if there is as much of each."""
    found = by_name([slot.name for slot in slots], {place: input_name(place) for place in places}, mapping)
    left = [place for place in places if place not in found]
    if len(left) == found.count(None):
        return [place or left.pop(0) for place in found]
    return found


class Inputs:
    """Turns a call of the model into the values of a file's inputs."""

    def __init__(
        self, capture: Capture, slots: Sequence[Slot], takes_containers: bool = False, is_export: bool = False
    ) -> None:
        """An export has its keywords in the order of the call, and other formats in that of forward."""
        self._is_export, self._capture, self._mapping = is_export, capture, capture.case.file_names
        self._slots, self._file = slots, os.path.basename(capture.notes[FILE])
        self._parameters = inspect.signature(capture.artifacts[0].forward).parameters
        self._example = capture.calls[0]
        readings = [self._tensors, self._leaves]
        for read in [self._arguments, *readings] if takes_containers else readings:
            self._read, given = read, read(self._example)
            if (places := self._places(given)) is not None:
                break
        else:
            wanted = ", ".join(slot.name or f"input {n}" for n, slot in enumerate(slots)) or "nothing"
            have = ", ".join(map(input_name, self._tensors(self._example))) or "no tensor"
            raise Misfit(f"the inputs do not fit: {self._file} takes {wanted}, and call 0 has {have}")
        dtypes = {
            (given[place].dtype, slot.dtype)
            for slot, place in zip(slots, places, strict=False)
            if place and slot.dtype and torch.is_tensor(given[place])
        }
        self._casts = {pair for pair in dtypes if is_other_precision(*pair)}
        # For a format that does not tell its inputs' dtypes: the half type that it has turned out to take.
        self._half: torch.dtype | None = None
        self._has_run = False
        for pair in self._casts:
            self._note_cast(*pair)
        if objection := self._objection(given, places):
            raise Misfit(f"the inputs do not fit: {objection}")
        given = {key: node for key, node in self._leaves(self._example).items() if node is not None}
        unused = [input_name(key) for key in given if not {key, key[:1]} & set(places)]
        if unused:
            remark(capture, f"{self._file} has no input for {', '.join(unused)}")
        named = [
            (slot.name, input_name(place))
            for slot, place in zip(slots, places, strict=False)
            if slot.name and place
        ]
        pairs = [
            f"{ours} as {name}"
            for name, ours in named
            if names.meaning(names.renamed(name, self._mapping) or name) != names.meaning(ours)
        ]
        if pairs and len(slots) > 1:
            remark(capture, f"inputs are given by position: {', '.join(pairs)}")

    def values(self, call: Call) -> dict[int, Any]:
        """By the position of their slots."""
        given = self._read(call)
        if (places := self._places(given)) is None:
            raise INPUT_SPECIALIZED.refusal(f"{self._file} does not take {', '.join(map(input_name, given))}")
        if objection := self._objection(given, places):
            raise INPUT_SPECIALIZED.refusal(objection)
        return {
            at: self._slots[at].fitted(given[place], self._casts) for at, place in enumerate(places) if place
        }

    def _note_cast(self, given: torch.dtype, taken: torch.dtype) -> None:
        self._capture.notes[CAST] = True
        remark(
            self._capture, f"inputs are cast from {given} to {taken} for {self._file}".replace("torch.", "")
        )

    def _in_its_precision(self, run: Callable[[dict[int, Any]], Any], values: dict[int, Any]) -> Any:
        def cast(half: torch.dtype | None) -> Any:
            return trees.map_tensors(lambda x: x.to(half) if half and x.dtype == torch.float32 else x, values)

        is_first, self._has_run = not self._has_run, True
        try:
            return run(cast(self._half))
        except Exception as error:
            if not (is_first and (named := re.search("Half|BFloat16", error_text.text_of(error)))):
                raise
            with contextlib.suppress(Exception):
                result = run(cast(half := HALVES[named[0] != "Half"]))
                self._half = half
                self._note_cast(torch.float32, half)
                return result
            raise

    def calling(self, run: Callable[[dict[int, Any]], Any], rejected: str) -> Callable[..., Any]:
        """`rejected` is how the runtime says that an input is not of the kind that the file was made for."""

        def model(*args: Any, **kwargs: Any) -> Any:
            values = self.values(call := Call(args, kwargs))
            try:
                return self._in_its_precision(run, values)
            except Exception as error:
                if not re.search(rejected, error_text.text_of(error)):
                    raise
                line = error_text.describe(error).line[:300]
            if self._forms(call) == self._forms(self._example):
                raise Misfit(f"the inputs do not fit: {self._file} rejects call 0 with {line}")
            raise INPUT_SPECIALIZED.refusal(line)

        return model

    def _forms(self, call: Call) -> list[Any]:
        return [(x.dtype, x.shape) if torch.is_tensor(x) else repr(x) for x in self._leaves(call).values()]

    def _places(self, given: Mapping[Where, Any]) -> list[Where | None] | None:
        # A file with defaults may be given fewer inputs than it has.
        for count in range(len(self._slots), sum(not slot.is_optional for slot in self._slots) - 1, -1):
            places = _pair(self._slots[:count], list(given), self._mapping)
            pairs = zip(self._slots, places, strict=False)
            if all(place or slot.is_optional for slot, place in pairs) and (
                all(places) or set(given) <= set(places)
            ):
                return places
        return None

    def _objection(self, given: Mapping[Where, Any], places: Sequence[Where | None]) -> str | None:
        for position, (slot, place) in enumerate(zip(self._slots, places, strict=False)):
            if place and (objection := slot.objection(slot.fitted(given[place], self._casts))):
                return f"input {slot.name or position} of {self._file} is {objection} as {input_name(place)}"
        return None

    def _arguments(self, call: Call) -> dict[Where, Any]:
        first = [p.name for p in self._parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        first += [f"argument {n}" for n in range(len(first), len(call.args))]
        keywords = [name for name in self._parameters if name in call.kwargs and not self._is_export]
        found = {**dict(zip(first, call.args, strict=False)), **dict.fromkeys(keywords), **call.kwargs}
        return {(name,): value for name, value in found.items()}

    def _leaves(self, call: Call) -> dict[Where, Any]:
        nodes = (pair for key, value in self._arguments(call).items() for pair in trees.walk(value, key))
        return {key: node for key, node in nodes if not isinstance(node, trees.Branch)}

    def _tensors(self, call: Call) -> dict[Where, Any]:
        return {key: node for key, node in self._leaves(call).items() if isinstance(node, torch.Tensor)}


def with_buffers(capture: Capture, module: Any, model: Callable[..., Any]) -> Callable[..., Any]:
    """Lets the buffers that start as eager's be compared. Any other shows only in the outputs."""
    ours = {} if capture.case.has_tolerance else dict(capture.artifacts[0].named_buffers())
    starts = ((name, x) for name, x in getattr(module, "named_buffers", list)() if name in ours)
    kept = {name for name, x in starts if not differences.compare(snapshot(ours[name]), snapshot(x))}
    if kept:
        vars(model)["named_buffers"] = lambda: [pair for pair in module.named_buffers() if pair[0] in kept]
    return model


def is_other_precision(ours: torch.dtype, theirs: torch.dtype) -> bool:
    """Whether one is a half type and the other another float, as when a model ships in float16."""
    return (
        ours != theirs
        and ours.is_floating_point
        and theirs.is_floating_point
        and bool({ours, theirs} & {*HALVES})
    )


def remark(capture: Capture, text: str) -> None:
    capture.notes.setdefault(REMARKS, {})[text] = None
