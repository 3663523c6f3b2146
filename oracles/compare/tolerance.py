"""Holds outputs to the user's own tolerances, metrics and `compare` function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.differences import Difference, as_reals, form, pieces, same
from torchtrip.oracles.eager.case import Case, CaseError
from torchtrip.oracles.eager.observe import Nodes, Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.settings import EVERY, WORST_SAMPLES, Metric, Sample, Score
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind

# A sample with fewer elements than this has no direction to speak of, so the batch counts as one.
_LEAST_SAMPLE = 16
# An approximation's slope is some times further off than its value. Beyond a tenth it is another gradient.
_SLOPE_FACTOR, _MOST_GRADIENT_ERROR = 32, 0.1


@dataclass
class Held:
    # The outputs whose values a tolerance has judged.
    covered: set[Where] = field(default_factory=set)
    # Each difference with the words for the tolerance that it exceeds.
    missed: list[tuple[Difference, str]] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    # Those of the missed whose metric is a share that other calls may still make up for.
    shortfalls: list[tuple[Score, Difference]] = field(default_factory=list)


def why_compare_is_unusable(case: Case, output: Nodes) -> str | None:
    """A file may have a helper of that name, which only prints. It must not pass every result."""
    try:
        if _objection(case, output, {where: _spoiled(node) for where, node in output.items()}):
            return None
    except CaseError as error:
        return str(error)
    return "compare() accepts results that are plainly wrong"


def unread(case: Case, output: Nodes) -> frozenset[Where]:
    def is_read(where: Where) -> bool:
        try:
            return bool(_objection(case, output, {**output, where: _spoiled(output[where])}))
        except CaseError:
            return True

    tensors = [where for where, node in output.items() if isinstance(node, torch.Tensor)]
    return frozenset(where for where in tensors if len(tensors) > 1 and not is_read(where))


def _spoiled(node: Any) -> Any:
    if not isinstance(node, torch.Tensor):
        return node
    if node.dtype == torch.bool:
        return ~node
    return -100 - node.to_dense().flatten().roll(1).view(node.shape) * 99


def require_outputs(case: Case, output: Nodes) -> None:
    """A tolerance that applies to nothing would be taken for one that was met."""
    tensors = {where: node for where, node in output.items() if isinstance(node, torch.Tensor)}
    settings = case.settings
    for name in (*dict(settings.atol), *dict(settings.rtol), *(metric.output for metric in settings.metrics)):
        if name != EVERY and not any(words.names_output(name, where) for where in tensors):
            listed = ", ".join(map(words.place, list(tensors)[:12]))
            raise CaseError(f"a tolerance names the output {name!r}, and the model returns {listed}")
    for metric in case.settings.metrics:
        if not any(_applies(metric.output, where, node) for where, node in tensors.items()):
            raise CaseError(f"the model has no floating-point output for the metric {metric.name}")


def _applies(name: str, where: Where, tensor: torch.Tensor) -> bool:
    """Whole numbers are ids and indices, which get a tolerance only by name."""
    return (
        (tensor.is_floating_point() or tensor.is_complex())
        if name == EVERY
        else words.names_output(name, where)
    )


def _tolerance(pairs: Sequence[tuple[str, float]], where: Where, tensor: torch.Tensor) -> float | None:
    fitting = {len(words.parts_of(name)): value for name, value in pairs if _applies(name, where, tensor)}
    return fitting[max(fitting)] if fitting else None


def hold(case: Case, expected: Nodes, actual: Nodes, example: Nodes | None = None) -> Held:
    """`actual` has eager's keys. An output of another dtype or shape is left to the usual comparison.

    With `example`, each output's atol grows as that output has grown from there.
    """
    held = Held()
    pairs = {
        where: (node, actual[where])
        for where, node in expected.items()
        if isinstance(node, torch.Tensor)
        and isinstance(actual.get(where), torch.Tensor)
        and form(node) == form(actual[where])
    }
    for where, (wanted, given) in pairs.items():
        if wanted.numel():
            growth = _growth(example.get(where), wanted) if example else 1.0
            _hold_tensor(case, where, wanted, given, held, growth)
    is_whole = len(pairs) == sum(isinstance(node, torch.Tensor) for node in expected.values())
    if case.compare and is_whole and pairs:
        held.covered.update(read := [key for key in pairs if key not in case.unread])
        if objection := _objection(case, expected, {**expected, **actual}):
            differing = (key for key in (*read, *pairs) if _beyond(*pairs[key], 0, 0).any())
            where = next(differing, min(pairs, key=str))
            held.missed.append((_difference(where, *pairs[where]), objection))
    return held


def gradients_as_close_as_outputs(
    expected: Observation, actual: Observation, lost: frozenset[Aspect]
) -> set[Where]:
    """A tolerance speaks of outputs. Where those differ by design, so do the gradients of the parameters."""
    shared = [key for key in expected.gradients if key[1] == "parameter" and key in actual.gradients]
    if not shared:
        return set()
    room = min(_SLOPE_FACTOR * (differences.errors(expected, actual, lost).scaled or 0), _MOST_GRADIENT_ERROR)
    pairs = {key: (expected.gradients[key], actual.gradients[key]) for key in shared}
    alike = {key: pair for key, pair in pairs.items() if form(pair[0]) == form(pair[1])}
    found = {key: differences.tensor_errors(*pair).scaled for key, pair in alike.items()}
    return {key for key, error in found.items() if error is not None and error <= room}


def _growth(before: Any, now: torch.Tensor) -> float:
    if not isinstance(before, torch.Tensor):
        return 1.0
    return max(differences.largest(as_reals(now)) / (differences.largest(as_reals(before)) or 1), 1.0)


def _hold_tensor(
    case: Case, where: Where, wanted: torch.Tensor, given: torch.Tensor, held: Held, growth: float
) -> None:
    atol, rtol = (_tolerance(pairs, where, wanted) for pairs in (case.settings.atol, case.settings.rtol))
    atol = atol and atol * growth
    if atol is not None or rtol is not None:
        held.covered.add(where)
        if (wrong := _beyond(wanted, given, atol or 0, rtol or 0)).any():
            difference = Difference(Kind.VALUE, "output", where, wanted, given, wrong)
            held.missed.append((difference, f"beyond atol {atol or 0:g} and rtol {rtol or 0:g}"))
    for metric in case.settings.metrics:
        if _applies(metric.output, where, wanted):
            held.covered.add(where)
            held.scores.append(score := _score(metric, where, wanted.to_dense(), given.to_dense()))
            if not score.is_met:
                held.missed.append((difference := _difference(where, wanted, given), words.score(score)))
                held.shortfalls += [(score, difference)] if score.is_share and score.least < 1 else []


def _difference(where: Where, wanted: torch.Tensor, given: torch.Tensor) -> Difference:
    wrong = _beyond(wanted, given, 0, 0)
    return Difference(Kind.VALUE, "output", where, wanted, given, wrong if wrong.any() else None)


def _beyond(wanted: torch.Tensor, given: torch.Tensor, atol: float, rtol: float) -> torch.Tensor:
    """As torch.isclose has it, with NaN equal to NaN."""
    wanted, given = wanted.to_dense(), given.to_dense()
    wrong = torch.empty(wanted.shape, dtype=torch.bool)
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    for flags, ours, theirs in pieces(wrong, wanted, given):
        is_exact = not (atol or rtol or ours.is_floating_point() or ours.is_complex())
        close = ours == theirs if is_exact else theirs.to(wide).isclose(ours.to(wide), rtol, atol, True)
        flags.copy_(~close)
    return wrong[..., None].expand(*wrong.shape, 2) if wanted.is_complex() else wrong


def _score(metric: Metric, where: Where, wanted: torch.Tensor, given: torch.Tensor) -> Score:
    if metric.name.startswith("top"):
        values = _top(int(metric.name[3:]), where, wanted, given).flatten()
        value, is_flawed = float((values == 0).double().mean()), values != 0
    else:
        values = _similarity(metric, wanted, given)
        value, is_flawed = float(values.min()), values != (1 if metric.name == "cosine" else math.inf)
    rows = values.nan_to_num(-math.inf).topk(min(WORST_SAMPLES, int(is_flawed.sum())), largest=False).indices
    worst = tuple(Sample(int(row), _finite(float(values[row]))) for row in rows)
    return Score(
        metric.name,
        words.place(where),
        _finite(value),
        metric.least,
        value >= metric.least,
        len(values),
        worst,
    )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _similarity(metric: Metric, wanted: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    has_samples = wanted.dim() > 1 and wanted[0].numel() >= _LEAST_SAMPLE
    rows = [x.reshape(len(x) if has_samples else 1, -1) for x in (wanted, given)]
    step = max(1, 2**16 // rows[0].size(1))
    scores = []
    for ours, theirs in zip(*(x.split(step) for x in rows), strict=True):
        a, b = (as_reals(x).flatten(1) for x in (ours, theirs))
        is_equal = same(a, b)
        # Masked logits are the same on both sides, and would drown all the rest.
        is_masked = is_equal & ~(a.abs() < _masking_size(wanted))
        a, b = a.masked_fill(is_masked, 0), b.masked_fill(is_masked, 0)
        if metric.name == "cosine":
            score, best = (a * b).sum(1) / (a.norm(dim=1) * b.norm(dim=1)), 1.0
        else:
            score, best = 20 * (a.norm(dim=1) / (a - b).norm(dim=1)).log10(), math.inf
        scores.append(score.masked_fill(is_equal.all(1), best))
    return torch.cat(scores)


def _masking_size(tensor: torch.Tensor) -> float:
    return min(1e9, torch.finfo(tensor.dtype).max) if tensor.is_floating_point() else math.inf


def _top(count: int, where: Where, wanted: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """For each row, 0 if eager's best class is among the path's `count` best, or else how far they miss."""
    if wanted.is_complex() or not wanted.dim() or wanted.size(-1) <= count:
        raise CaseError(
            f"top{count} needs more than {count} real scores in the last dimension, and "
            f"{words.place(where)} has the shape {list(wanted.shape)}. "
            f"Name an output, as in logits:top{count}."
        )
    if wanted.element_size() < 4:
        wanted, given = wanted.float(), given.float()
    chosen = wanted.gather(-1, given.topk(count).indices).amax(-1)
    has_new_nan = (given.isnan() & ~wanted.isnan()).any(-1)
    best = wanted.amax(-1)
    return (chosen - best).double().masked_fill_(same(chosen, best), 0).masked_fill_(has_new_nan, math.nan)


def _objection(case: Case, expected: Nodes, actual: Nodes) -> str | None:
    assert case.compare
    try:
        answer = case.compare(_rebuilt(expected, expected), _rebuilt(expected, actual))
    except AssertionError as error:
        return f"compare() raised AssertionError: {' '.join(str(error).split())[:300]}".rstrip(": ")
    except Exception as error:
        raise CaseError(f"compare() raised {type(error).__name__}: {error}") from error
    if hasattr(answer, "item") and math.prod(answer.shape) == 1:
        answer = answer.item()
    if not isinstance(answer, bool | None):
        raise CaseError(f"compare() must return a bool, or assert, and it returned {type(answer).__name__}")
    return "compare() returned False" if answer is False else None


class _Fields(dict[Any, Any]):
    """Stands for a dict, a ModelOutput or a dataclass."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _rebuilt(shape: Nodes, values: Nodes, where: Where = ("output",)) -> Any:
    if not isinstance(node := shape.get(where), Branch):
        value = values.get(where)
        return value.clone() if isinstance(value, torch.Tensor) else value
    items = [_rebuilt(shape, values, (*where, step)) for step in node.keys]
    if node.kind in ("dict", "object"):
        names = (step[1:] if isinstance(step, words.Attribute) else step for step in node.keys)
        return _Fields(zip(names, items, strict=True))
    return items if node.kind == "list" else tuple(items)
