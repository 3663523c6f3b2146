"""Which part of a path is the user's own, and which paths show the faults of the other parts."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from torchtrip.oracles.types import paths
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.paths import Path, PathError
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import StageInfo
from torchtrip.oracles.types.verdicts import Rank, Verdict

# As `rule`: the case fails in the very same way without the user's stage.
UPSTREAM_BUG = "upstream-bug"
# In `counts`, before the path that shows the bug.
SET_ASIDE = "set aside for "


def first_own(path: str, stages: Sequence[StageInfo]) -> int | None:
    """The position of the first stage that is a plug-in, or is given a backend that it does not list."""
    for at, (part, stage) in enumerate(zip(Path(path).parts, paths.resolve(path, stages), strict=True)):
        option = stage.settings[0].partition("=")[0] if stage.settings else ""
        if stage.is_plugin or (option in part.options and {*part.settings}.isdisjoint(stage.settings)):
            return at
    return None


def controls(path: str, stages: Sequence[StageInfo], own: int) -> list[Path]:
    """The paths that do the rest of this one's work. The stages from `own` on are the user's."""
    path, chain = Path(path), paths.resolve(path, stages)
    last = Path.of(*path.parts[: own + 1])
    bare = last.with_options(dict.fromkeys(chain[own].own_options))
    # For a stage of ours, a simpler one may be most of its own work, as `export+onnx` is of `onnx`.
    found = [*last.prefixes, *(paths.swaps(last, stages) if chain[own].is_plugin else ())]
    for setting in chain[own].upstream:
        if setting in last.parts[-1].settings:
            break
        found.append(bare.with_options(paths.Part("", (setting,)).options))
    if own < len(chain) - 1:
        # A pass can be left out, and the stages after it then show their own faults.
        found.append(Path.of(*path.parts[:own], *path.parts[own + 1 :]))
    usable = []
    for other in found:
        with contextlib.suppress(PathError):
            if first_own(other, stages) is None:
                usable.append(other)
    return usable


def failed_before(result: Result, stages: Sequence[StageInfo], own: int) -> Path | None:
    """The start of the path, if that is where it raised or died."""
    labels = [stage.label for stage in paths.resolve(result.path, stages)]
    if result.mismatch and result.mismatch.stage in {*labels[:own]} - {*labels[own:]}:
        return Path.of(*Path(result.path).parts[: labels.index(result.mismatch.stage) + 1])
    return None


def set_aside(finding: Result, control: str) -> Result:
    return Result(
        finding.path,
        Verdict.INCONCLUSIVE,
        f"set aside, since {control} fails so too: {finding.detail}",
        rule=UPSTREAM_BUG,
        counts={SET_ASIDE + control: 1},
        mismatch=finding.mismatch,
        errors=finding.errors,
    )


def blame(
    path: str, stages: Sequence[StageInfo], run: Callable[[str], Result], own: int | None = None
) -> Result:
    """As `paths.blame`, but a finding on the user's stage stays there.

    `run` has set aside the faults of other stages, except those that end its process.
    """
    chain, users = paths.resolve(path, stages), first_own(path, stages)
    if (own := own if users is None else users) is None:
        return paths.blame(path, chain, run)
    result, others = run(path), controls(path, stages, own)
    # What passes on the baseline is the change's doing, in whichever stage.
    if result.rank is Rank.CRASH and result.baseline is not Verdict.PASS:
        alike = (other for other in others if _ends_alike(result, run(other)))
        if control := failed_before(result, stages, own) or next(alike, None):
            return set_aside(result, control)

    def run_own(other: str) -> Result:
        if other == path:
            return result
        is_upstream = other in others or (users is not None and first_own(other, stages) is None)
        return Result(other, Verdict.PASS) if is_upstream else run(other)

    return paths.blame(path, chain, run_own)


def _ends_alike(ours: Result, theirs: Result) -> bool:
    first, second = ours.mismatch, theirs.mismatch
    return bool(first and second and _ending(first) == _ending(second))


def _ending(found: Mismatch) -> object:
    # A call is always put down to the last stage, which a control does not share.
    stage = None if found.phase in (Phase.CALL, Phase.BACKWARD) else found.stage
    return found.kind, found.phase, found.call, found.message, stage
