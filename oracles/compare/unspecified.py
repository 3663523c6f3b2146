"""Follows the elements that torch leaves unspecified, from the operator that makes them to the outputs."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import hazards
from torchtrip.oracles.compare.dependence import dependent
from torchtrip.oracles.compare.noise import operator_names
from torchtrip.oracles.compare.operation import Mask, Operation, fitted, has_any, is_dense, non_finite
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import RUN_SEED
from torchtrip.oracles.eager.observe import snapshot
from torchtrip.oracles.types.stage import Aspect

# These read only the shape of their first argument, or overwrite it.
_IGNORING_FIRST = operator_names("""
    zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty new_empty_strided
    copy fill zero
""")
_FOLDABLE = operator_names("add sub mul div native_batch_norm")
_GATES = operator_names("""
    where masked_fill threshold_backward hardtanh_backward hardshrink_backward softshrink_backward
    hardsigmoid_backward hardswish_backward
""")
_MASKING = operator_names("where masked_fill add sub clone")
# The generator uses only the low 32 bits, so this gives the run's own numbers. No program picks it.
_OUR_SEED = RUN_SEED + 2**32
RANDOM = "random"
# How many other answers there are for Python to be given.
ANSWERS = 12
# Later reads get the real value, so that a loop that waits for one still ends.
_READS_ANSWERED = 64


@dataclass(frozen=True)
class Open:
    """Elements that have no single right value."""

    reason: str
    mask: Mask


@dataclass(frozen=True)
class Marked:
    """Stands in an observation for a tensor with open elements."""

    value: Any
    open: Open


class _Marks:
    """A flag for each byte of a storage, so that every view of an open element is open too."""

    def __init__(self) -> None:
        # The storage is kept so that its address is not used again.
        self._storages: dict[int, tuple[str, torch.Tensor, torch.UntypedStorage]] = {}
        # Sparse and quantized tensors are open as a whole.
        self._others: dict[int, tuple[str, torch.Tensor]] = {}

    def read(self, tensor: torch.Tensor) -> Open | None:
        if id(tensor) in self._others:
            return Open(self._others[id(tensor)][0], True)
        if not (self._storages and is_dense(tensor) and tensor.numel()):
            return None
        if (storage := dispatch.storage_id(tensor)) not in self._storages:
            return None
        mask = self._flags(tensor).any(-1)
        return Open(self._storages[storage][0], mask) if mask.any() else None

    def write(self, tensor: torch.Tensor, found: Open | None) -> None:
        if not is_dense(tensor):
            self._others.update({id(tensor): (found.reason, tensor)} if found else {})
            return
        storage = dispatch.storage_id(tensor)
        if found and storage:
            unmarked = torch.zeros(0, dtype=torch.bool, device=tensor.device)
            _, flags, _ = self._storages.get(storage, (None, unmarked, None))
            self._storages[storage] = found.reason, flags, tensor.untyped_storage()
        if storage in self._storages and tensor.numel():
            flags = self._flags(tensor).fill_(False)
            if found:
                flags.masked_fill_(fitted(found.mask, tensor)[..., None], True)

    def _flags(self, tensor: torch.Tensor) -> torch.Tensor:
        _, flags, storage = self._storages[dispatch.storage_id(tensor)]
        if (held := flags.numel()) < storage.nbytes():
            flags.resize_(storage.nbytes())[held:] = False
        size = tensor.element_size()
        strides = (*(stride * size for stride in tensor.stride()), 1)
        return flags.as_strided((*tensor.shape, size), strides, int(tensor.storage_offset()) * size)


class Taint(dispatch.TorchDispatchMode):
    """Marks the open elements. With an `answer`, Python is also told another value for each that it reads."""

    def __init__(self, leeway: Leeway, answer: int | None = None, marks_draws: bool = True) -> None:
        super().__init__()
        self._lost, self._undefined = leeway.lost, leeway.undefined
        self._answer, self._marks_draws = answer, marks_draws
        # Each reason for which an element has been open.
        self.reasons: set[str] = set()
        self._marks, self._reads, self._random = _Marks(), 0, random.Random(answer)
        # The results of convolutions, into whose weights a compiler may fold a later factor.
        self._weighted: dict[int, torch.Tensor] = {}
        # The running step of a backward, and the tensors that it has made so far.
        self._node: Any = None
        self._made: list[torch.Tensor] = []
        # Whether forward has computed an infinity or a NaN, other than by masking.
        self._has_overflowed = False
        # Set once Python has read an open value or size, after which any branch may differ.
        self.escaped: str | None = None
        self.has_drawn = self.has_seeded_draws = self.has_allocated = False

    def __enter__(self) -> Any:
        if torch.default_generator.initial_seed() == RUN_SEED:
            torch.default_generator.manual_seed(_OUR_SEED)
        return super().__enter__()  # type: ignore[no-untyped-call, unused-ignore]

    def copy(self, tensor: torch.Tensor) -> Any:
        if found := self._marks.read(tensor):
            return Marked(snapshot(tensor), Open(found.reason, torch.as_tensor(found.mask).cpu()))
        return snapshot(tensor)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Operation(func, args, kwargs or {})
        if dispatch.is_view(func):
            return self._view(call)
        opened = self._open_operands(call)
        sizing = [x for x in trees.tensors(dispatch.size_operands(func, call.named)) if id(x) in opened]
        if sizing and self._escapes(opened[id(sizing[0])]):
            call = call.with_operands({id(x): self._other_elements(x, opened[id(x)].mask) for x in sizing})
        sources = list(self._sources(call, opened, bool(sizing)))
        result = func(*call.args, **call.kwargs)
        if opened and isinstance(result, bool | int | float | complex):
            return self._other_number(result) if self._escapes(next(iter(opened.values()))) else result
        if call.name.startswith(("empty", "new_empty")) and result.layout == torch.strided:
            # Stale memory may hold a NaN, which would make the verdict a matter of luck.
            result.zero_()
            self.has_allocated = True
        outputs = call.outputs(result)
        if call.name == "convolution" or (call.name in _FOLDABLE and self._is_weighted(call)):
            self._weighted[dispatch.storage_id(outputs[0])] = outputs[0]
        for position, tensor in enumerate(outputs):
            found = [Open(reason, masks[min(position, len(masks) - 1)]) for reason, masks in sources]
            if dispatch.is_in_backward():
                found.append(Open("undefined-gradient", non_finite(tensor)))
                self._made.append(tensor)
            elif not self._has_overflowed and call.name not in _MASKING and dispatch.is_pointwise(func):
                self._has_overflowed = has_any(non_finite(tensor))
            self._marks.write(tensor, _joined(found, tensor))
            self.reasons.update(part.reason for part in found if has_any(part.mask))
        return result

    def _view(self, call: Operation) -> Any:
        base = call.args[0]
        for hazard, mask in hazards.of(call):
            self._marks.write(base, _joined([self._marks.read(base), Open(hazard.reason, mask)], base))
        self.has_allocated |= call.name.startswith("resize")
        result = call.func(*call.args, **call.kwargs)
        if isinstance(base, torch.Tensor) and not is_dense(base) and (found := self._marks.read(base)):
            for tensor in trees.tensors(result):
                self._marks.write(tensor, found)
        return result

    def _open_operands(self, call: Operation) -> dict[int, Open]:
        kwargs = [value for name, value in call.kwargs.items() if not dispatch.is_out(call.func, name)]
        opened = {}
        for tensor in trees.tensors((call.args[call.name in _IGNORING_FIRST :], kwargs)):
            found = [self._marks.read(tensor)]
            if dispatch.is_in_backward():
                found.append(Open("undefined-gradient", _without_slope(call, tensor)))
            if joined := _joined(found, tensor):
                opened[id(tensor)] = joined
        return opened

    def _sources(
        self, call: Operation, opened: dict[int, Open], has_open_size: bool
    ) -> Iterator[tuple[str, list[Mask]]]:
        """Each reason why outputs are open, with masks as `dependent` gives them."""
        if self._marks_draws and dispatch.draws_random_numbers(call.func, call.args, call.kwargs):
            if self._is_seeded(call):
                self.has_seeded_draws = True
            else:
                self.has_drawn = True
                yield RANDOM, [True]
        if opened:
            chosen = {key: torch.as_tensor(found.mask) for key, found in opened.items()}
            yield next(iter(opened.values())).reason, [True] if has_open_size else dependent(call, chosen)
        for hazard, mask in hazards.of(call, self._undefined):
            masks = [mask]
            if hazard.operand:
                masks = dependent(call, {id(call[hazard.operand]): fitted(mask, call[hazard.operand])})
            if hazard.results:
                last = len(masks) - 1
                masks = [n in hazard.results and masks[min(n, last)] for n in range(max(hazard.results) + 2)]
            yield hazard.reason, masks
        if dispatch.is_in_backward():
            yield from (("undefined-gradient", [non_finite(x)]) for x in self._gated_gradients(call))
        if self._is_weighted(call):
            yield "infinity", [hazards.unbounded_factor(call)]

    def _gated_gradients(self, call: Operation) -> list[torch.Tensor]:
        """A gradient that `relu` or `clamp` lets through or not. Another formula multiplies it by zero.

        An infinity that a formula makes and then masks itself, as that of `std` does, is not among them.
        Nor is any after a finite forward: `x.relu().sqrt()` is flat below zero, and its slope is 0.
        """
        if (node := dispatch.backward_node()) is not self._node:
            self._node, self._made = node, []
        if call.name not in _GATES or not self._has_overflowed:
            return []
        own = set(map(dispatch.storage_id, self._made))
        return [x for x in trees.tensors(call.args) if dispatch.storage_id(x) not in own]

    def _is_seeded(self, call: Operation) -> bool:
        """Whether the program has fixed this draw itself, in a way that the path is to follow."""
        generator = call.get("generator")
        # Recording a graph runs the model, which moves a generator that the model holds.
        if Aspect.RANDOM in self._lost or (generator and Aspect.ATTRIBUTES in self._lost):
            return False
        return bool((generator or torch.default_generator).initial_seed() != _OUR_SEED)

    def _is_weighted(self, call: Operation) -> bool:
        return bool(self._weighted) and any(
            dispatch.storage_id(tensor) in self._weighted for tensor in trees.tensors(call.args)
        )

    def _escapes(self, found: Open) -> bool:
        """Notes that Python gets to see this, and says whether to show it something else."""
        if dispatch.is_in_backward():
            return False
        self.escaped = self.escaped or found.reason
        self._reads += 1
        return self._answer is not None and self._reads <= _READS_ANSWERED

    def _other_number(self, number: Any) -> Any:
        assert self._answer is not None
        if isinstance(number, bool):
            return (not number, True, False, self._random.random() < 0.5)[min(self._answer, 3)]
        if isinstance(number, int):
            return (number + 1, number - 1, 2 * number + 3, *range(ANSWERS))[self._answer]
        far = 4 * abs(number) + 4
        return (far, -far, 0.0, self._random.uniform(0, 1), number * self._random.uniform(-2, 2))[
            self._answer if self._answer < 3 else 3 + self._answer % 2
        ]

    def _other_elements(self, tensor: torch.Tensor, mask: Mask) -> torch.Tensor:
        assert self._answer is not None
        low, high = ((1, 2), (0, 1), (0, 2), (0, 5))[min(self._answer, 2 + self._answer % 2)]
        generator = torch.Generator().manual_seed(self._answer)
        other = torch.randint(low, high, tensor.shape, generator=generator).to(tensor)
        return torch.where(fitted(mask, tensor), other, tensor)


def _without_slope(call: Operation, operand: torch.Tensor) -> Mask:
    """An infinity that only masks, as in attention, is harmless. Where it is not, the result shows that."""
    mask = non_finite(operand)
    is_arithmetic = dispatch.is_pointwise(call.func) and call.name != "eq"
    return mask if is_arithmetic or not has_any(mask) else operand.isnan()


def _joined(found: Iterable[Open | None], tensor: torch.Tensor) -> Open | None:
    """All of these elements, under the first reason that has any."""
    present = [part for part in found if part and has_any(part.mask)]
    if not present:
        return None
    mask = fitted(present[0].mask, tensor)
    for part in present[1:]:
        mask = mask | fitted(part.mask, tensor)
    return Open(present[0].reason, mask)


class Garbage(dispatch.TorchDispatchMode):
    """Fills uninitialized memory with `value`. Two runs with different values show what depends on it."""

    def __init__(self, value: int) -> None:
        super().__init__()
        self._value = value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = dispatch.operator_name(func)
        held = (
            args[0].untyped_storage().nbytes() // args[0].element_size() if name.startswith("resize") else 0
        )
        result = func(*args, **(kwargs or {}))
        if name.startswith(("empty", "new_empty", "resize")) and result.layout == torch.strided:
            total = result.untyped_storage().nbytes() // result.element_size()
            result.as_strided((max(total - held, 0),), (1,), min(held, total)).fill_(self._value)
        return result
