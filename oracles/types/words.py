"""The one place that turns a Mismatch into words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from torchtrip.oracles.types.layers import Layer
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase, Value, Where
from torchtrip.oracles.types.result import Errors, Result
from torchtrip.oracles.types.settings import Sample, Score
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

_WHAT = {
    Kind.VALUE: "wrong values",
    Kind.DTYPE: "wrong dtype",
    Kind.SHAPE: "wrong shape",
    Kind.STRUCTURE: "wrong output type",
    Kind.MUTATION: "inputs left with wrong values",
    Kind.STATE: "buffers left with wrong values",
    Kind.ALIASING: "wrong aliasing",
    Kind.GRADIENT: "wrong gradient",
    Kind.MISSING_EXCEPTION: "no error where eager raises",
    Kind.HANG: "hang",
}


class Attribute(str):
    """A step of a Where into an object, as in ".logits"."""


class Field(Attribute):
    """Such a step into a dataclass."""


class Item(int):
    """A step of a Where into an iterator."""


class OtherKey(str):
    """A step of a Where into a dict, by the repr of a key that is neither a string nor an int."""

    position: int


def finding(path: str, mismatch: Mismatch, rank: Rank) -> Result:
    expected, actual = _sides(mismatch)
    return Result(
        path,
        Verdict.FINDING,
        detail(mismatch),
        mismatch.kind,
        rank,
        expected=expected,
        actual=actual,
        mismatch=mismatch,
    )


def title(path: str, mismatch: Mismatch, needs: Sequence[str] = ()) -> str:
    """`needs` names the operators and features without which the case passes."""
    what = _WHAT.get(mismatch.kind) or mismatch.message
    if mismatch.kind is Kind.STATE and mismatch.where:
        what = f"{mismatch.where[0]}s left with wrong values"
    what = f"crash ({what})" if mismatch.kind is Kind.CRASH else what
    return ": ".join(filter(None, (path, ", ".join(needs), what)))


def detail(mismatch: Mismatch) -> str:
    step, error, elements = _step(mismatch), mismatch.error, mismatch.elements
    if mismatch.audit:
        return mismatch.audit.detail or mismatch.audit.summary
    if error and mismatch.kind is Kind.MISSING_EXCEPTION:
        return f"{step} returned where eager raises {error.line}"
    if error:
        return f"{step} {ending(error)}"
    if elements and elements.total > 1:
        counted, at = "elements", f"at {list(elements.index)}"
        if mismatch.expected and "complex" in (mismatch.expected.dtype or mismatch.expected.type):
            *index, part = elements.index
            counted, at = "parts", f"in the {('real', 'imaginary')[part]} part at {index}"
        return (
            f"{step}, {place(mismatch.where)}: {elements.wrong} of {elements.total} {counted} differ; "
            f"{at} expected {elements.expected}, got {elements.actual}"
        )
    return "{}, {}: expected {}, got {}".format(step, place(mismatch.where), *_sides(mismatch))


def agreement(worst: Errors | None) -> str:
    """For a pass. An element's own relative error is huge wherever a sum cancels, so it is left out."""
    if worst is None or worst.scaled is None:
        return ""
    if worst.scaled >= 1e-3:
        return f"outputs differ by up to {100 * worst.scaled:.3g}% of their largest element"
    return f"outputs agree to {worst.scaled:.0e} of their size" if worst.scaled else "outputs are identical"


def worst_error(worst: Errors) -> str:
    if worst.absolute is None:
        return "worst error: a NaN or an infinity is wrong"
    return f"worst error {worst.absolute:.1e}" if worst.absolute else "worst error 0"


def score(found: Score) -> str:
    infinite = "infinite" if found.is_met else "undefined"
    value = infinite if found.value is None else f"{found.value:.7g}{' dB' * (found.metric == 'sqnr')}"
    over = f" over {found.samples} samples" if found.is_share and found.samples > 1 else ""
    return f"{found.metric} of {found.output} is {value}{over}" + f", below {found.least:g}" * (
        not found.is_met
    )


def sample(found: Sample, of: Score) -> str:
    if found.value is None:
        return f"{found.source}, row {found.row}: not finite"
    value = f"a class that eager scores {-found.value:.3g} lower" if of.is_share else f"{found.value:.6g}"
    return f"{found.source}, row {found.row}: {value}"


def fault_label(found: Layer) -> str:
    return "First wrong layer" if found.share is None else "Largest share of the error"


def layer(found: Layer) -> str:
    """As in "encoder.0.norm (LayerNorm), at model.py:12"."""
    name = f"{found.module or 'the model itself'} ({found.type})"
    before = f", in its own code before {found.before}" * (found.before is not None)
    others = ", ".join(other or "the model's own code" for other in found.merged[:4])
    merged = f". The converted model has merged it with {others}" * bool(others)
    return f"{name}{before}, at {found.source}{merged}"


def ending(error: Error) -> str:
    """How a step ended, as what follows its name."""
    if error.type:
        return f"raised {error.line}"
    if error.seconds is not None:
        return f"did not end within the limit of {error.seconds:g} s (--timeout)"
    if error.gigabytes is not None:
        return f"used more than the limit of {error.gigabytes:.3g} GB (--memory)"
    if error.exit_status is not None:
        return f"ended the process with exit status {error.exit_status}"
    return f"killed the process with {error.signal}" + f": {error.text}" * bool(error.text)


def place(where: Where) -> str:
    """As in "output[0]['logits']", "input mask" and "gradient of input 0"."""
    part, *steps = where
    if part == "gradient":
        return f"gradient of {place(tuple(steps))}"
    name = "" if part == "output" else f" {steps.pop(0)}"
    return f"{part}{name}{subscripts(steps)}"


def input_name(where: Where) -> str:
    """As in "past[0]". The first step is the parameter's name."""
    return f"{where[0]}{subscripts(where[1:])}"


def parts_of(name: str) -> list[str]:
    """The same for `past[0].key`, `past.0.key` and `past_0_key`."""
    return re.findall(r"[^\W_]+", name.lower())


def names_output(name: str, where: Where) -> bool:
    """Whether a user means this output by `name`. The name of a container stands for all that is in it."""
    starts = (parts_of(subscripts(where[1:end])) for end in range(1, len(where) + 1))
    return bool(given := parts_of(name)) and any(given in (start, ["output", *start]) for start in starts)


def subscripts(steps: Sequence[str | int]) -> str:
    return "".join(
        step if isinstance(step, Attribute) else f"[{step if isinstance(step, OtherKey) else repr(step)}]"
        for step in steps
    )


def value(side: Value) -> str:
    if side.shape is not None:
        more = ["..."] * (math.prod(side.shape) > len(side.preview))
        layout = f" {side.layout}" if side.layout else ""
        return f"{side.dtype}{list(side.shape)}{layout} [{', '.join((*side.preview, *more))}]"
    if side.length is None:
        return side.preview[0]
    return f"{side.type} of {', '.join(side.preview) or side.length}"


def _step(mismatch: Mismatch) -> str:
    steps = {Phase.LOAD: "loading the saved file", Phase.BACKWARD: "backward"}
    if mismatch.kind is Kind.EXCEPTION and mismatch.phase in steps:
        return steps[mismatch.phase]
    if mismatch.call is None:
        return mismatch.stage
    return f"call {mismatch.call}" + f" (run {mismatch.right_runs + 1})" * bool(mismatch.right_runs)


def _sides(mismatch: Mismatch) -> tuple[str, str]:
    def side(given: Value | None) -> str:
        if given is None or given.shares_memory is None:
            return value(given) if given else ""
        return f"{'shares' if given.shares_memory else 'does not share'} memory with {place(mismatch.other)}"

    expected, actual, error = side(mismatch.expected), side(mismatch.actual), mismatch.error
    if error and mismatch.kind is Kind.MISSING_EXCEPTION:
        return error.line, actual
    if error:
        return expected, error.text if error.type else ending(error)
    return expected, actual
