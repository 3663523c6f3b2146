"""An unspecified result must still be a legal one: some order of the ties gives it, or some last write."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compare import hazards
from torchtrip.oracles.compare.differences import same
from torchtrip.oracles.compare.operation import Operation
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees

# The reasons whose legal results can be listed.
REASONS = frozenset({hazards.TIES, hazards.UNSORTED, hazards.REPEATED, hazards.FACTORS})
# A result that is legal among the first few choices is taken. Only many choices can show that it is not.
_FEW, _MANY = 16, 200
# An element with at most this many values, each of them seen this often, has shown them all.
_MOST_VALUES, _OFTEN = 8, 5
# Singular values that are closer than this share of the largest may mix their vectors.
_APART = 1e-2


class OtherChoices(dispatch.TorchDispatchMode):
    """Makes another legal choice at each operator. Seed 0 favours the first element, and seed 1 the last."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed, self._random = seed, torch.Generator().manual_seed(seed)
        # Set where an operator has legal results that are not listed here.
        self.is_partial = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Operation(func, args, kwargs or {})
        reasons = {hazard.reason for hazard, _ in hazards.of(call)}
        # An operator may write to its operands.
        before = call.with_operands({}) if reasons else call
        result = func(*args, **(kwargs or {}))
        outputs = trees.tensors(result)
        try:
            if hazards.TIES in reasons:
                outputs[1].copy_(self._other_indices(before, outputs[0]))
            if hazards.UNSORTED in reasons:
                order = self._priorities(outputs[0]).argsort(call["dim"])
                for output in outputs:
                    output.copy_(output.gather(call["dim"], order))
            if hazards.REPEATED in reasons:
                self._write_in_other_order(before, outputs[0])
            if hazards.FACTORS in reasons:
                self._flip_signs(before, outputs)
        except (RuntimeError, IndexError, NotImplementedError):
            self.is_partial = True
        return result

    def _priorities(self, like: torch.Tensor) -> torch.Tensor:
        """From 0 to 1, and different for each element."""
        if self._seed > 1:
            return torch.rand(like.shape, dtype=torch.float64, generator=self._random).to(like.device)
        steps = torch.linspace(1 - self._seed, self._seed, like.numel(), dtype=torch.float64)
        return steps.view(like.shape).to(like.device)

    def _other_indices(self, call: Operation, picked: torch.Tensor) -> torch.Tensor:
        values, priorities = call["self"], self._priorities(call["self"])
        if call.name not in ("kthvalue", "median", "nanmedian", "mode"):
            return hazards.indices_with_ties_broken(call, priorities)
        dim = call["dim"]
        is_equal = same(values, picked if picked.dim() == values.dim() else picked.unsqueeze(dim))
        return (is_equal * (1 + priorities)).argmax(dim).view(picked.shape)

    def _write_in_other_order(self, call: Operation, output: torch.Tensor) -> None:
        places = torch.arange(output.numel(), device=output.device).view(output.shape)
        if call.name == "scatter":
            places = places.gather(call["dim"], call["index"])
            values = call["src"][tuple(map(slice, places.shape))]
        elif call.name == "index_copy":
            places, values = places.index_select(call["dim"], call["index"]), call["source"]
        elif call.name == "put":
            places, values = call["index"], call["source"]
        elif "index_put" in call.name:
            places = torch.ops.aten.index(places, call["indices"])
            values = call["values"].expand(places.shape)
        else:
            raise NotImplementedError
        order = self._priorities(places).flatten().argsort()
        # Only on the CPU does the last write win.
        written = output.cpu().put_(
            places.flatten()[order].cpu(), values.flatten()[order].to("cpu", output.dtype)
        )
        output.copy_(written)

    def _flip_signs(self, call: Operation, outputs: list[torch.Tensor]) -> None:
        """Real factors are unique but for their signs, where the matrix is far from degenerate."""
        if call.name == "_linalg_eigh":
            sizes, columns, rows = outputs[0], outputs[1], None
        elif call.name == "_linalg_svd":
            columns, sizes, rows = outputs
        elif call.name == "linalg_qr":
            columns, rows = outputs
            sizes = rows.diagonal(0, -2, -1)
        else:
            raise NotImplementedError
        gaps = sizes.abs() if call.name == "linalg_qr" else torch.cat([sizes.diff(), sizes], -1).abs()
        counts = {columns.size(-1), sizes.size(-1), sizes.size(-1) if rows is None else rows.size(-2)}
        if columns.is_complex() or len(counts) > 1 or (gaps < _APART * sizes.abs().amax(-1, True)).any():
            raise NotImplementedError
        signs = torch.randint(2, sizes.shape, generator=self._random).to(sizes.device) * 2 - 1
        columns.mul_(signs[..., None, :])
        if rows is not None:
            rows.mul_(signs[..., None])


def illegal(
    given: torch.Tensor,
    is_open: torch.Tensor,
    choices: Iterator[torch.Tensor | None],
    room: torch.Tensor,
    may_mix: bool,
) -> torch.Tensor:
    """The open elements of `given` that no choice explains. With `may_mix`, a mean of choices is legal."""
    seen: list[torch.Tensor] = []
    for count in (_FEW, _MANY):
        for choice in itertools.islice(choices, count - len(seen)):
            if choice is None:
                return torch.tensor(False)
            seen.append(choice)
        found = _beyond_each(given[is_open], torch.stack([x[is_open] for x in seen]), room[is_open], may_mix)
        if not may_mix and _breaks_an_invariant(given, seen, is_open, float(room[is_open].max())):
            found = torch.ones_like(found)
        if not found.any():
            break
    return torch.zeros_like(is_open).masked_scatter(is_open, found)


def _beyond_each(given: torch.Tensor, seen: torch.Tensor, room: torch.Tensor, may_mix: bool) -> torch.Tensor:
    is_seen = (same(seen, given) | ((seen - given).abs() <= room)).any(0)
    ordered = seen.sort(0).values
    least, most = ordered[0], ordered[-1]
    # Values that are not seen may lie beyond those that are, though not by their whole range.
    is_far = ~((2 * least - most - room <= given) & (given <= 2 * most - least + room))
    is_new = ordered.diff(dim=0) > room
    is_listed = is_new.sum(0) < _MOST_VALUES
    if len(seen) == _MANY:
        # Two changes of value within a few steps, or one near an end, mean a rare value.
        edges = torch.nn.functional.pad(is_new.T.float(), (1, 1), value=1)
        is_listed &= edges.unfold(1, _OFTEN, 1).sum(2).amax(1) < 2
    return ~is_seen & seen.isfinite().all(0) & (is_far | (is_listed & (not may_mix)))


def _breaks_an_invariant(
    given: torch.Tensor, seen: list[torch.Tensor], is_open: torch.Tensor, room: float
) -> bool:
    """An order holds each index once, though each of its elements could be any."""

    def summaries(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
        yield tensor[is_open].nan_to_num().sort().values
        lines = tensor.masked_fill(~is_open, torch.nan)
        for dim in range(tensor.dim() if room == 0 else 0):
            yield (lines.sort(dim).values.diff(dim=dim) == 0).sum()

    for ours, first, *others in zip(summaries(given), *map(summaries, seen), strict=True):
        is_invariant = all(((other - first).abs() <= room).all() for other in others)
        if is_invariant and ((ours - first).abs() > 2 * room).any():
            return True
    return False
