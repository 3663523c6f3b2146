"""The excuses whose evidence comes from eager alone."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compare.differences import compare
from torchtrip.oracles.compare.operation import Operation
from torchtrip.oracles.compare.reference import reads_module
from torchtrip.oracles.compare.sensitivity import REASONS, moves
from torchtrip.oracles.compat import control_flow, dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.dead_code import raised_by_the_model, raised_in_dead_code
from torchtrip.oracles.eager.observe import Observation
from torchtrip.oracles.run.verdict import Discrepancy
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import REJECTED, Aspect, Rule
from torchtrip.oracles.types.verdicts import Rank, Verdict

DEAD_CODE = Rule(
    "dead-code-removed", "eager raises in an operator whose result is unused, which a compiler may drop"
)
MISSING_KERNEL = Rule(
    "eager-kernel-missing",
    "eager has no kernel for this dtype, which does not oblige another backend to fail",
    r"not implemented for '\w+'",
)
UNCHECKED = Rule("no-runtime-checks", "this runtime does not repeat eager's checks of its arguments")
EARLY_BACKWARD = Rule(
    "backward-traced-early",
    "the backward is traced with the forward, and eager's backward raises the same error",
)
ATTRIBUTE_UPDATE = Rule(
    "python-attribute-update",
    "a recorded graph does not repeat updates of plain Python attributes; keep such state in a buffer",
)
NO_STATE = Rule("no-state", "this format keeps no state between calls, and the result reads that state")
STATE_RULES = (ATTRIBUTE_UPDATE, NO_STATE)
RULES = (*STATE_RULES, DEAD_CODE, MISSING_KERNEL, UNCHECKED, EARLY_BACKWARD)

_STATE = (
    (Aspect.ATTRIBUTES, {"attribute"}, ATTRIBUTE_UPDATE),
    (Aspect.STATE, {"buffer", "parameter", "attribute"}, NO_STATE),
)
# Enough of an error to tell it by. Names of nodes and hints come later.
_ERROR_START = 90
# Under dynamic shapes, an error has symbols for eager's sizes.
_SHAPE, _SYMBOLIC_SHAPE = re.compile(r"\[[s\d, ]+\]"), re.compile(r"\[[s\d, ]*s\d[s\d, ]*\]")


def need_not_raise(found: Discrepancy) -> Result | Discrepancy:
    """Eager raises and the path returns, where nothing obliges it to raise."""
    if found.error or not (error := found.run.expected.error):
        return found
    lost, message = found.converted.lost, error_text.text_of(error)
    rules = [MISSING_KERNEL, *(rule for stage in found.converted.stages for rule in stage.limits.unchecked)]
    rule = next((rule for rule in rules if rule.matches(message)), None)
    # Where the model's Python still runs, so must its own checks.
    is_own_check = Aspect.ATTRIBUTES not in lost and raised_by_the_model(error)
    if rule is None and Aspect.EXCEPTIONS in lost and not is_own_check:
        validates = found.converted.stages[-1].limits.validates_arguments
        if validates and not raised_in_dead_code(error) and _raises_for_any_values(found):
            # Nobody relies on the result of an invalid call.
            return dataclasses.replace(found.result, rank=Rank.EXCEPTION)
        rule = UNCHECKED
    if rule is None and raised_in_dead_code(error):
        rule = DEAD_CODE
    return found.unsupported(rule, error_text.describe(error).line) if rule else found


def _raises_for_any_values(found: Discrepancy) -> bool:
    """Whether eager's operator rejects its arguments also with zeros, and with ones, in its tensors."""
    answers = [False]

    def raises(call: Operation, value: int) -> bool:
        operands = trees.tensors((call.args, call.kwargs))
        try:
            call.try_with({id(x): torch.full_like(x, value) for x in operands})
        except Exception:
            return True
        return False

    class Retrying(dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            try:
                return func(*args, **(kwargs or {}))
            except Exception:
                answers.append(all(raises(Operation(func, args, kwargs or {}), value) for value in (0, 1)))
                raise

    reference = found.converted.reference
    observer = dataclasses.replace(reference.observer, gradients=False, around=Retrying)
    with control_flow.plain():
        observer.last_of(reference.case.model(), reference.up_to(found.run.position))
    return answers[-1]


def rejected_by_the_program(found: Discrepancy) -> Result | Discrepancy | None:
    """An earlier stage's own result rejects this call. The last stage's has taken it, and is wrong."""
    ask = found.converted.capture.notes.get(REJECTED)
    if not (ask and found.difference and found.run.call):
        return found
    # Asking costs a run of the program, which rounding alone is not worth.
    if found.converted.reference.stateful and not ask():
        return found
    if (rest := no_single_answer(found)) is None or isinstance(rest, Result):
        return rest
    if not (refusal := ask()):
        return found
    return found.unsupported(
        refusal.rule, f"the file takes the call and is silently wrong: {rest.result.detail}"
    )


def backward_traced_early(found: Discrepancy) -> Result | Discrepancy:
    if not (found.error and found.phase is Phase.CALL and reads_module(found.converted.stages)):
        return found
    reference, position = found.converted.reference, found.run.position
    run = reference.with_parameter_gradients(position) if reference.parameters else reference.runs[position]
    if not run.backward_error:
        return found
    eager, text = error_text.describe(run.backward_error).headline, error_text.text_of(found.error)
    if _SYMBOLIC_SHAPE.search(text):
        eager, text = _SHAPE.sub("[]", eager), _SHAPE.sub("[]", text)
    is_same = eager and eager[:_ERROR_START] in text
    return found.unsupported(EARLY_BACKWARD, error_text.describe(found.error).line) if is_same else found


def forgot_state(found: Discrepancy) -> Result | Discrepancy:
    """The path gives just what eager gives without the state that the path does not keep."""
    if found.exceeds or not (difference := found.difference) or difference.wrong is None:
        return found
    for rule, run in _forgetting(found):
        node = getattr(run, difference.part).get(difference.key)
        if node is not None and not compare(node, difference.actual) and compare(node, difference.expected):
            return found.unsupported(rule)
    return found


def no_single_answer(found: Discrepancy) -> Result | Discrepancy | None:
    """Rounding, ties, random numbers and the like. Exceeding the user's tolerance always fails."""
    if found.exceeds or not found.difference:
        return found
    try:
        converted = found.converted
        judged = converted.reference.judge(
            converted.maker, found.run.position, found.difference, converted.leeway
        )
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "allocate memory" in str(error):
            return found.result
        raise
    if judged.left:
        return found.left(judged.left)
    if judged.reason is None:
        return None
    whole = found.result
    detail = f"{REASONS[judged.reason]} ({whole.detail})"
    return Result(whole.path, Verdict.INCONCLUSIVE, detail, rule=judged.reason, mismatch=whole.mismatch)


def reads_lost_state(found: Discrepancy) -> Result | Discrepancy:
    """The elements that change when eager forgets the state that the path does not keep."""
    reference, position, difference = found.converted.reference, found.run.position, found.difference
    expected, first = reference.runs[position], None
    if difference and difference.key[:2] == ("gradient", "parameter"):
        expected = reference.with_parameter_gradients(position)
    for rule, other in _forgetting(found):
        if difference is None or other.error:
            if bool(other.error) != bool(expected.error):
                return found.unsupported(rule)
            continue
        moved = moves(difference, expected, other)
        left = ~moved if difference.wrong is None else difference.wrong & ~moved
        first = first or (rule if moved.any() else None)
        if not left.any():
            return found.unsupported(first or rule)
        if difference.wrong is not None:
            difference = dataclasses.replace(difference, wrong=left)
    return found.left(difference) if difference else found


def _forgetting(found: Discrepancy) -> Iterator[tuple[Rule, Observation]]:
    for aspect, kinds, rule in _STATE:
        if aspect in found.converted.lost:
            runs = found.converted.reference.forgetting(found.run.position, kinds, found.difference)
            yield from ((rule, run) for run in runs)


# All that a model may claim when it was converted for the very call in question.
FOR_ITS_OWN_EXAMPLE = (need_not_raise, backward_traced_early, no_single_answer)
