"""Runs OpInfo's and ModuleInfo's samples, and writes the ATen calls that they make as JSON.

Each comes with the operators that it reaches, forward and backward. sample_table.py reads them. Run this
in a process of its own, as opinfo.py.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import math
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.aten_call import Arguments, Call, Recorder

# For each kind of dtype: those to sample in, how many samples to read, and how many an operator keeps.
# Integers are read as int32, which tells the data from the int64 indices beside it.
_KINDS = {
    "f": ((torch.float32,), 150, 14),
    "i": ((torch.int32, torch.int64), 30, 6),
    "b": ((torch.bool,), 10, 2),
    "c": ((torch.complex64,), 10, 2),
}
# An operator with many forms, such as pad, keeps up to this many times more.
_MANY_FORMS = 5
_MAX_ELEMENTS, _MAX_LISTED = 8000, 40
_MODULE_SAMPLES, _DECOMPOSED_SAMPLES = 12, 3
_LEFT_OUT = re.compile(
    # The answer is unique only up to a sign or an order, or is too ill-conditioned to compare.
    r"(linalg\.)?(eig.*|svd|qr|lu.*|pinv.*|cond|matrix_rank|inv.*|solve.*|tensor(inv|solve)|ldl_.*|lstsq)"
    r"|geqrf|hash_tensor|.*_solve|.*cholesky.*|logdet|.*_lowrank"
    # Their operands have a structure that a range of values does not keep, or their results overflow.
    r"|.*ctc_?loss|.*householder.*|ormqr|(linalg\.)?matrix_power|matrix_exp|_segment_reduce"
    # Nothing that a graph can hold, and plain Python over operators that are read themselves.
    r"|.*sparse.*|jiterator.*|chalf|masked\..*|.*multi_?head_?attention.*|nn\.Transformer.*",
    re.IGNORECASE,
)
# Such operators are also inside well-posed ones, and are reached only through those.
_ILL_POSED = re.compile("svd|_eig|lu_(solve|unpack)|solve_")
# What neither database has, and no schema tells.
_MORE = (
    "F.affine_grid(torch.randn(2, 2, 3), [2, 1, 4, 19], False)",
    "F.affine_grid(torch.randn(2, 3, 4), [2, 1, 3, 4, 5], True)",
    "F.fold(torch.randn(2, 12, 12) * 2, [4, 6], [2, 3])",
    "torch._weight_norm(torch.randn(3, 19) * 2, torch.randn(3, 1), 0)",
    "torch._weight_norm(torch.randn(3, 19) * 2, torch.randn(1, 19), 1)",
    "torch._int_mm(*(torch.randint(-9, 9, s, dtype=torch.int8) for s in [(19, 32), (32, 8)]))",
    "torch._weight_int8pack_mm(torch.randn(3, 32), torch.randint(-9, 9, (8, 32)).char(), torch.rand(8))",
    "torch.randn(3, 8).view(torch.int32)",
    "torch.view_copy(torch.randn(3, 8), torch.int32)",
    "torch.ops.aten._reshape_alias(torch.randn(3, 8), [4, 6], [6, 1])",
)
_PLACEMENT = ("device", "layout", "pin_memory", "generator")
_SORTED = ("sorted_sequence", "boundaries")
# An operator keeps the samples of its best origin: all of a sample, a part of one, or inside another call.
_WHOLE, _PART, _INNER = range(3)


class _Seen(NamedTuple):
    name: str
    kind: str
    dtype: torch.dtype
    arguments: Arguments


class _Collection:
    def __init__(self) -> None:
        self.origins: dict[Any, int] = {}
        # By operator, kind and the pattern of the arguments.
        self._seen: dict[Any, dict[str, dict[Any, list[_Seen]]]] = {}

    def add(self, call: Call, origin: int, name: str, kind: str, dtype: torch.dtype) -> None:
        func = call[0]
        if origin > self.origins.get(func, _INNER) or not _is_wanted(func):
            return
        if origin != self.origins.get(func):
            self.origins[func], self._seen[func] = origin, defaultdict(dict)
        arguments = {n: value for n, value in aten_call.named(*call).items() if not _is_placement(func, n)}
        if all(map(_is_plain, aten_call.tensors(arguments))):
            ranks = aten_call.replaced(arguments, torch.Tensor, lambda t: "t" * t.dim() if t.numel() else "e")
            modes = [value for word, value in arguments.items() if aten_call.is_mode(word, value)]
            pattern = name, re.sub(r"[\d.]+", "0", str(ranks)), *modes
            self._seen[func][kind].setdefault(pattern, []).append(_Seen(name, kind, dtype, arguments))

    def add_public(self, calls: list[Call], name: str, kind: str, dtype: torch.dtype) -> None:
        for call in calls:
            self.add(
                call, _WHOLE if len(calls) == 1 and not name.startswith("__") else _PART, name, kind, dtype
            )

    def kept(self, func: Any) -> Iterator[_Seen]:
        """Patterns take turns, so that each option survives the cut. Larger operands show their range."""
        for kind, patterns in self._seen[func].items():
            rows = (sorted(row, key=_size, reverse=True) for row in patterns.values())
            turns = itertools.zip_longest(*sorted(rows, key=lambda row: -len(row[0].arguments)))
            count = _KINDS[kind][2]
            count = max(count, min(len(patterns), count * _MANY_FORMS))
            yield from itertools.islice(filter(None, itertools.chain(*turns)), count)


def _size(seen: _Seen) -> int:
    return min((tensor.numel() for tensor in aten_call.tensors(seen.arguments)), default=0)


@functools.cache
def _is_wanted(func: Any) -> bool:
    """A graph is functional, so the in-place and `out=` forms are left to ordinary programs."""
    writes = [each for each in func._schema.arguments if each.alias_info and each.alias_info.is_write]
    is_functional = not any(each.kwarg_only or each.name == "self" for each in writes)
    return func.namespace in ("aten", "prims") and is_functional and not _ILL_POSED.search(str(func))


def _is_placement(func: Any, name: str) -> bool:
    return name in _PLACEMENT and aten_call.parameters(func)[name].has_default_value()


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.is_cpu and tensor.numel() <= _MAX_ELEMENTS


def _operand(tensor: torch.Tensor, name: str, seen: _Seen) -> list[Any]:
    """Its shape, its dtype unless that is the one under test, and its values or their range."""
    head = [list(tensor.shape), "" if tensor.dtype == seen.dtype else str(tensor.dtype).partition(".")[2]]
    if tensor.dtype == torch.bool or tensor.is_complex() or not tensor.numel():
        return [*head, "any", []]
    low, high, is_float = tensor.min().item(), tensor.max().item(), tensor.is_floating_point()
    if not math.isfinite(high - low):
        raise ValueError("it has no range")
    is_index = not is_float and (low >= 0 or head[1])
    if "sorter" in seen.arguments or tensor.numel() <= (_MAX_LISTED if is_index else 1):
        return [*head, "listed", [round(value, 2) or value for value in tensor.flatten().tolist()]]
    if name in _SORTED:
        return [*head, "sorted", []]
    if low < -2 and high > 2 and not is_index:
        return [*head, "any", []]
    if is_float:
        # Rounded inwards, so as to stay in the operator's domain.
        inner = [math.ceil(low * 10) / 10, math.floor(high * 10) / 10]
        return [*head, "range", inner if inner[0] < inner[1] else [low, high]]
    return [
        *head,
        "distinct" if is_index and len(tensor.unique()) == tensor.numel() else "range",
        [low, high],
    ]


def _encoded(value: Any, name: str, seen: _Seen) -> Any:
    if isinstance(value, torch.Tensor):
        return {"operand": _operand(value.detach(), name, seen)}
    if isinstance(value, list | tuple):
        return [_encoded(item, name, seen) for item in value]
    if isinstance(value, torch.dtype | torch.memory_format):
        return {"torch": str(value).partition(".")[2]}
    if isinstance(value, float):
        return round(value, 3) or value
    if value is None or isinstance(value, int | str):
        return value
    raise ValueError("it cannot be printed")


def _operator_runs(info: Any, dtype: torch.dtype) -> Iterator[Callable[[], Any]]:
    # Not info.sample_inputs, which walks the stack and seeds every device for each sample.
    for sample in info.sample_inputs_func(info, "cpu", dtype, False):
        yield functools.partial(info.op, sample.input, *sample.args, **sample.kwargs)


def _module_runs(info: Any) -> Iterator[Callable[[], Any]]:
    for sample in info.module_inputs_func(info, "cpu", torch.float32, False, training=True):
        made, given = sample.constructor_input, sample.forward_input
        yield functools.partial(info.module_cls(*made.args, **made.kwargs), *given.args, **given.kwargs)


def _public_calls(runs: Iterator[Callable[[], Any]], most: int) -> Iterator[list[Call]]:
    torch.default_generator.manual_seed(0)
    # An entry that this build cannot sample costs only itself.
    with contextlib.suppress(Exception):
        for run in itertools.islice(runs, most):
            with contextlib.suppress(Exception):
                # Without autograd, a mode sees a composite operator whole.
                with torch.inference_mode(), Recorder() as recorder:
                    run()
                yield recorder.calls


def _collect_public(found: _Collection) -> None:
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    for info in (info for info in op_db if not _LEFT_OUT.fullmatch(info.name)):
        name, supported = info.name.rpartition(".")[2], info.supported_dtypes("cpu")
        for kind, (dtypes, most, _) in _KINDS.items():
            for dtype in [dtype for dtype in dtypes if dtype in supported][:1]:
                for calls in _public_calls(_operator_runs(info, dtype), most):
                    found.add_public(calls, name, kind, dtype)
    for layer in (layer for layer in module_db if not _LEFT_OUT.fullmatch(layer.name)):
        for calls in _public_calls(_module_runs(layer), _MODULE_SAMPLES):
            found.add_public(calls, layer.module_cls.__name__, "f", torch.float32)
    names = {"torch": torch, "F": torch.nn.functional}
    for calls in _public_calls((functools.partial(eval, text, names) for text in _MORE), len(_MORE)):
        found.add(calls[-1], _WHOLE, aten_call.stem(str(calls[-1][0])), "f", torch.float32)


def _decomposition_calls(func: Any, arguments: Arguments) -> list[Call]:
    """Only these show what the prims take."""
    from torch._decomp import decomposition_table

    declared = aten_call.parameters(func).values()
    args = [arguments.get(each.name, each.default_value) for each in declared if not each.kwarg_only]
    kwargs = {
        each.name: arguments[each.name] for each in declared if each.kwarg_only and each.name in arguments
    }
    recorder = Recorder()
    with contextlib.suppress(Exception), torch.no_grad(), recorder:
        decomposition_table[func](*args, **kwargs)
    return recorder.calls


def _samples(func: Any, found: _Collection, decomposer: aten_call.Decomposer) -> Iterator[dict[str, Any]]:
    """Also adds to `found` the calls that these make."""
    for at, seen in enumerate(list(found.kept(func))):
        with contextlib.suppress(Exception):
            encoded = {name: _encoded(value, name, seen) for name, value in seen.arguments.items()}
            traced, differentiable = aten_call.differentiated(func, seen.arguments)
            yield {
                "operator": str(func),
                "name": seen.name,
                "kind": seen.kind,
                "encoded": encoded,
                "is_public": found.origins[func] != _INNER,
                "differentiable": list(differentiable),
                "forward": aten_call.names(traced.forward),
                "backward": aten_call.names(traced.backward),
                "leaves": decomposer.leaves(traced.forward),
            }
            inner = _decomposition_calls(func, seen.arguments) if at < _DECOMPOSED_SAMPLES else []
            for call in (*traced.forward, *traced.backward, *inner):
                found.add(call, _INNER, aten_call.stem(str(call[0])), seen.kind, seen.dtype)


def harvest() -> list[dict[str, Any]]:
    found, decomposer = _Collection(), aten_call.Decomposer()
    _collect_public(found)
    done: dict[Any, list[dict[str, Any]]] = {}
    while waiting := [func for func in found.origins if func not in done]:
        done |= {func: list(_samples(func, found, decomposer)) for func in waiting}
    return [sample for samples in done.values() for sample in samples]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(harvest(), file, separators=(",", ":"))
