"""Watches each operator call on XLA for a copy to the host that nothing in the call asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages.xla import internals

_TRANSFERS = "TransferFromDeviceTime"
_ITEM = "aten::_local_scalar_dense"

_Test = Callable[[tuple[Any, ...], dict[str, Any]], bool]


def _always(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return True


def _has_mask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(index.dtype in (torch.bool, torch.uint8) for index in trees.tensors(args[1]))


def _has_tensor_option(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(trees.tensors((args[1:], kwargs)))


# Calls whose result has a shape that depends on values, and so cannot be made without reading them.
_DATA_DEPENDENT: dict[str, _Test] = {
    **dict.fromkeys(
        ("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"), _always
    ),
    **dict.fromkeys(("__getitem__", "__setitem__", "index_put", "index_put_"), _has_mask),
    "where": lambda args, kwargs: len(args) + len(kwargs) == 1,
    "one_hot": lambda args, kwargs: (args[1] if len(args) > 1 else kwargs.get("num_classes", -1)) == -1,
    "repeat_interleave": lambda args, kwargs: (
        "output_size" not in kwargs and (len(args) == 1 or _has_tensor_option(args, kwargs))
    ),
    "tensor_split": _has_tensor_option,
}
# Documented to wait for the device, in order to raise on a singular matrix. Their `_ex` forms do not.
_CHECKING = frozenset(
    (
        "inverse",
        "linalg_inv",
        "linalg_tensorinv",
        "linalg_matrix_power",
        "cholesky",
        "linalg_cholesky",
        "linalg_solve",
    )
)


def metric_count(name: str) -> int:
    data = internals.xla_metrics().metric_data(name)
    return int(data[0]) if data else 0


def _fallback_counts() -> Counter[str]:
    metrics = internals.xla_metrics()
    names = (name for name in metrics.counter_names() if name.startswith("aten::") and name != _ITEM)
    return Counter({name: metrics.counter_value(name) for name in names})


class SyncWatch(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.hidden: list[str] = []
        self.fallbacks: Counter[str] = Counter()
        self._counted = _fallback_counts()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        transfers = metric_count(_TRANSFERS)
        result = func(*args, **kwargs)
        if metric_count(_TRANSFERS) == transfers:
            return result
        counted = _fallback_counts()
        fallbacks, self._counted = counted - self._counted, counted
        # One for each call: XLA counts some fallbacks twice.
        self.fallbacks.update(fallbacks.keys())
        name = getattr(func, "__name__", str(func))
        if not (fallbacks or _is_asked_for(name, args, kwargs, result) or _reads_number(func, args, kwargs)):
            self.hidden.append(name)
        return result


def _is_asked_for(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> bool:
    results = trees.tensors(args[0] if result is None and args else result)
    # A Python result, or an explicit move.
    if not any(tensor.device.type == "xla" for tensor in results) or name in (
        "tensor",
        "new_tensor",
        "as_tensor",
    ):
        return True
    return name in _CHECKING or (name in _DATA_DEPENDENT and _DATA_DEPENDENT[name](args, kwargs))


def _reads_number(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a tensor stands where a number belongs: with the number itself, the call does not sync."""
    singles: list[torch.Tensor] = []
    trees.map_tensors(lambda tensor: singles.append(tensor) if tensor.numel() == 1 else None, (args, kwargs))
    for replaced in (singles, singles[1:], *([single] for single in singles)):
        if not replaced:
            continue
        chosen = {id(tensor) for tensor in replaced}
        positional, named = trees.map_tensors(
            lambda tensor, chosen=chosen: tensor.item() if id(tensor) in chosen else tensor.clone(),  # type: ignore[misc]
            (args, kwargs),
        )
        transfers = metric_count(_TRANSFERS)
        try:
            func(*positional, **named)
        except (TypeError, RuntimeError, AttributeError, IndexError):
            continue
        if metric_count(_TRANSFERS) == transfers:
            return True
    return False
