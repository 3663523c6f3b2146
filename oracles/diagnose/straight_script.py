"""Writes a reproducer as a person would: one call on each side, and no helper. Most findings need no more."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager import trees
from torchtrip.oracles.run.conversion import Conversion, code_by_stage
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Where
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Kind

_COMPARED = (Kind.VALUE, Kind.DTYPE, Kind.SHAPE)
_REQUIRES_GRAD = (
    "{} = {}.requires_grad",
    'assert actual == expected, f"requires_grad: {actual}, in eager: {expected}"',
)
_DRAWS = 2000
_LOOSEST_TOLERANCE = 1e-4
_MODEL = re.compile(r"(?<![\w.])model\b")

# Given whether it converts the model.
Body = Callable[[bool], str]


def bodies(reference: Reference, path: str, mismatch: Mismatch, start: str, inputs: str) -> Iterator[Body]:
    """`start` makes `model`, and `inputs` makes `args`."""
    *earlier, last = registry.resolve(path)
    usual, run = last.diagnosis.usual, reference.first_runs[0]
    is_drawn = bool(mismatch.audit) and mismatch.kind is Kind.VALUE and mismatch.where[:1] == ("output",)
    if mismatch.call or (mismatch.audit and not is_drawn) or run.error:
        return
    # A stage that records the model runs it, and so moves its state.
    if reference.stateful and (earlier or is_drawn or not (last.running.device or last.gives == "compiled")):
        return
    if any(stage.running.replaces_eager for stage in (*earlier, last)):
        return
    # A copy from a device shares no memory, whatever the backend did.
    is_copied = any(stage.running.device for stage in (*earlier, last))
    if is_copied and not (usual and mismatch.kind in (*_COMPARED, Kind.EXCEPTION, Kind.STATE)):
        return
    writes = _writes_to_inputs(reference)
    if writes and (is_copied or is_drawn or mismatch.right_runs):
        return
    stages = [*earlier, last.changed(**usual.fields) if usual else last]
    capture = Conversion(reference, path, stages).start()
    capture.reads_buffers = False
    codes, runner = code_by_stage(capture), capture.runner_source()
    if usual and not usual.fits(capture):
        return
    is_early = mismatch.kind is Kind.EXCEPTION and mismatch.phase is Phase.CONVERT
    steps = [(lines(*code), stage.gives) for code, stage in zip(codes, stages, strict=True)]
    steps = [*steps[:-1], (codes[-1][0], last.gives)] if is_early else [*steps, (runner, "runner")]
    if any(re.search(r"\b(def|class|lambda|kwargs|register_forward_hook)\b", code) for code, _ in steps):
        return
    conversion, name = _named(steps)
    call = _MODEL.sub(name, usual.call if usual else "model(*args)")
    if capture.flat and not is_early:
        if writes:
            return
        # Any other structure would differ from eager's for no fault of the backend.
        outputs = [node for key, node in run.output.items() if len(key) > 1] or [*run.output.values()]
        if not all(isinstance(x, torch.Tensor) and not x.is_complex() for x in outputs):
            return
        if any(not isinstance(step, int) for key in run.output for step in key[1:]):
            return
        call += "[-1]" if len(run.output) == 1 else f"[-{len(outputs)}:]"
    anew, start, again = reference.stateful and start, lines(start, inputs), writes and inputs
    if mismatch.right_runs and reference.stateful:
        return
    if is_early:
        yield lambda converts: lines(start, 'print("eager:", model(*args))', again, converts and conversion)
        return
    label = label_of(last)
    loop = f"for _ in range({mismatch.right_runs + 1}):\n    " if mismatch.right_runs else ""

    def body(ending: tuple[str, ...], converts: bool) -> str:
        return lines(
            start,
            ending[0].format("expected", "model(*args)", "eager"),
            anew,
            converts and conversion,
            again,
            loop + ending[0].format("actual", call if converts else "model(*args)", label),
            *ending[1:],
        )

    for ending in [_drawing(mismatch, label)] if is_drawn else _endings(mismatch, label, is_copied):
        yield partial(body, ending)
    if mismatch.kind is Kind.GRADIENT:
        yield partial(body, _REQUIRES_GRAD)


def _named(steps: list[tuple[str, str]]) -> tuple[str, str]:
    """The stages' code with a name for each result in place of `model`, and the last of those names."""
    name, renamed = "model", []
    for code, gives in steps:
        for line in filter(None, code.split("\n")):
            target, equals, value = line.partition(" = ")
            if target == "model":
                own = gives if gives.endswith(("ed", "runner")) else f"{gives}_model"
                line, name = f"{(own := re.sub(r'[^a-z]', '_', own))}{equals}{_MODEL.sub(name, value)}", own
                renamed.append(line)
            else:
                renamed.append(_MODEL.sub(name, line))
    return lines(*renamed), name


def label_of(last: Stage) -> str:
    """What a script calls the side that is not eager."""
    return "compiled" if last.gives == "compiled" else last.name


def comparison(mismatch: Mismatch, is_copied: bool = False) -> tuple[str, str]:
    """A line to run before the results are printed, and an assertion that is strict enough for this error."""
    options, worst = ", check_device=False" * is_copied, mismatch.elements
    # assert_close would let it pass, and four digits would hide it.
    is_small = worst and worst.absolute is not None and worst.absolute < _LOOSEST_TOLERANCE
    if worst and is_small:
        options += f", rtol={min((worst.relative or 1) / 2, 1e-6):.0e}, atol=0"
    digits = "torch.set_printoptions(precision=10)" if is_small else ""
    return digits, f"torch.testing.assert_close(actual, expected, equal_nan=True{options})"


def _endings(mismatch: Mismatch, label: str, is_copied: bool) -> Iterator[tuple[str, ...]]:
    """Each has the form of a side's statement, and then the lines that compare the two."""
    digits, close = comparison(mismatch, is_copied)
    shown = digits, 'print("eager:", expected)', f'print("{label}:", actual)'
    sides = [side.type for side in (mismatch.expected, mismatch.actual) if side]
    match mismatch.kind, mismatch.where:
        case Kind.EXCEPTION, _ if mismatch.phase is not Phase.BACKWARD:
            yield ('print("{2}:", {1})',)
        case Kind.GRADIENT, ("gradient", "input", int(number)):
            yield f"({{}},) = torch.autograd.grad({{}}.sum(), args[{number}])", *shown, close
        case Kind.MUTATION, ("input", int(number)):
            yield f"{{1}}\n{{0}} = args[{number}]", *shown, close
        case Kind.STATE, ("buffer", str(name)) if all(map(str.isidentifier, name.split("."))):
            yield f"{{1}}\n{{0}} = model.{name}", *shown, close
        case Kind.ALIASING, _ if _sharing(mismatch, "actual"):
            yield (
                "{} = {}",
                f"shared_in_eager = {_sharing(mismatch, 'expected')}",
                f"shared = {_sharing(mismatch, 'actual')}",
                'assert shared == shared_in_eager, f"shared memory: {shared}, in eager: {shared_in_eager}"',
            )
        case kind, ("output", *_) if kind in (*_COMPARED, Kind.STRUCTURE):
            if kind in _COMPARED and set(sides) <= {"tensor"}:
                yield "{} = {}", *shown, close
            part = "{}" + _indices(mismatch.where)
            if "iterator" in sides and "str" in sides:
                # The text is the name of an error that the case has caught.
                yield f"{{}} = {part}", *shown, "assert isinstance(actual, str) == isinstance(expected, str)"
            part = f"list({part})" if "iterator" in sides else part
            # Other outputs may be of kinds that assert_close refuses.
            is_close = set(sides) == {"tensor"} and kind in _COMPARED
            yield f"{{}} = {part}", *shown, close if is_close else "assert repr(actual) == repr(expected)"


def _indices(where: Where) -> str:
    return "".join(f"[{step}]" for step in itertools.takewhile(lambda step: type(step) is int, where[1:]))


def _drawing(mismatch: Mismatch, label: str) -> tuple[str, ...]:
    return (
        f"{{}} = torch.stack([{{}}{_indices(mismatch.where)} for _ in range({_DRAWS})]).double()",
        'print("eager:", expected.mean(0), "+-", expected.std(0))',
        f'print("{label}:", actual.mean(0), "+-", actual.std(0))',
        "noise = 0.2 * expected.std(0).max().item()  # six standard errors",
        "torch.testing.assert_close(actual.mean(0), expected.mean(0), rtol=0, atol=noise)",
        "torch.testing.assert_close(actual.std(0), expected.std(0), rtol=0, atol=noise)",
    )


def _sharing(mismatch: Mismatch, output: str) -> str:
    """Whether its two tensors have one storage. Empty if either is more than some indices away."""
    sides = []
    for part, *steps in (mismatch.where, mismatch.other or ("",)):
        if part not in ("input", "output") or not all(isinstance(step, int) for step in steps):
            return ""
        sides.append(("args" if part == "input" else output) + "".join(f"[{step}]" for step in steps))
    return " == ".join(f"{side}.untyped_storage().data_ptr()" for side in sides)


def _writes_to_inputs(reference: Reference) -> bool:
    """Then each side needs tensors of its own."""
    given = trees.tensors(arguments := reference.case.calls()[0].args)
    versions = [x._version for x in given]
    with torch.no_grad():
        reference.case.model()(*arguments)
    return versions != [x._version for x in given]
