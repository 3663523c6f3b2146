"""Reads OpInfo's samples as they are, for the sweep, and writes them as JSON.

opinfo.py makes templates that fit any operand. Here a sample keeps its own shapes, ranges and indices.
Run it in a process of its own, for the reasons given there.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_SAMPLES_READ = 150
_MAX_ELEMENTS = 2500
_MAX_LISTED_FLOATS, _MAX_LISTED_INTEGERS = 4, 40
# For each kind of dtype: those to sample in, and how many samples to keep.
# Integers are read as int32, which tells the data from the int64 indices beside it.
_KINDS = {
    "f": ((torch.float32,), 24),
    "i": ((torch.int32, torch.int64), 10),
    "b": ((torch.bool,), 5),
    "c": ((torch.complex64,), 3),
}
_DTYPES = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64"
_LEFT_OUT = re.compile(
    # Uninitialized memory, memory outside the operand, or nothing that a graph can hold.
    r".*empty.*|resize.*|as_strided.*|.*_lowrank|.*sparse.*|jiterator.*|chalf|to|item|.*_backward|torch\..*|_.*"
    # Casts that may be out of range, shifts past the width, and indices that must be distinct.
    r"|byte|char|short|int|long|bitwise_(left|right)_shift|.*max_unpool.*|put|index_copy"
    # Operands with a structure that a range of values does not keep.
    r"|searchsorted|bucketize|.*ctc_loss|.*lu_solve|.*ldl_.*|lu_unpack|.*cholesky.*|.*lstsq|.*householder.*|ormqr"
    # The answer is unique only up to a sign or an order, or is too ill-conditioned to compare.
    r"|(linalg\.)?(eig.*|svd|qr|lu.*|pinv.*|cond|matrix_rank|inv.*|solve.*|tensor(inv|solve)|matrix_power)"
    r"|geqrf|mode|hash_tensor|nextafter|.*_solve|logdet|matrix_exp"
    # Plain Python over operators that are swept themselves.
    r"|masked\..*|.*multi_head_attention_forward"
)
_NAMES = {"torch": torch, "F": torch.nn.functional}


class _Unprintable(Exception):
    pass


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.calls: list[tuple[Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((func, args, kwargs or {}))
        return func(*args, **(kwargs or {}))


class _Decomposer:
    """Finds the operators that are left of a call after export's decompositions. Each is tried once."""

    def __init__(self) -> None:
        from torch._decomp import core_aten_decompositions

        self._table = dict(core_aten_decompositions().items())
        self._known: dict[Any, set[Any]] = {}

    def leaves(self, func: Any, args: Any, kwargs: Any) -> set[Any]:
        if func not in self._known:
            self._known[func] = {func}
            if func in self._table and torch.Tag.core not in func.tags:
                with contextlib.suppress(Exception):
                    with _Recorder() as recorder:
                        result = self._table[func](*args, **kwargs)
                    if result is not NotImplemented:
                        self._known[func] = set().union(*(self.leaves(*call) for call in recorder.calls))
        return self._known[func]


class _Printer:
    """Prints a sample's arguments over the tensors $0, $1... and with $T for the dtype under test."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.tensors: list[torch.Tensor] = []

    def show(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if value.layout != torch.strided or value.numel() > _MAX_ELEMENTS or value.dim() > 5:
                raise _Unprintable
            self.tensors.append(value)
            return f"${len(self.tensors) - 1}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(self.show, value)) + "]"
        if isinstance(value, float):
            return repr(round(value, 3) or value) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, str) and not set(value) & set('$"\\'):
            return f'"{value}"'
        if isinstance(value, torch.dtype) and value == self.dtype:
            return "$T"
        if (
            value is None
            or type(value) in (bool, int)
            or isinstance(value, torch.dtype | torch.memory_format)
        ):
            return str(value)
        raise _Unprintable

    def operand(self, tensor: torch.Tensor) -> list[Any]:
        """Its shape, its dtype unless that is the one under test, and its values or their range."""
        head = [list(tensor.shape), "" if tensor.dtype == self.dtype else str(tensor.dtype)]
        if tensor.dtype == torch.bool or tensor.is_complex() or not tensor.numel():
            return [*head, "any", []]
        if tensor.is_floating_point():
            if not tensor.isfinite().all():
                raise _Unprintable
            if tensor.numel() <= _MAX_LISTED_FLOATS:
                return [*head, "listed", [round(value, 2) for value in tensor.flatten().tolist()]]
            # Rounded inwards, so as to stay in the operator's domain.
            low, high = math.ceil(tensor.min().item() * 10) / 10, math.floor(tensor.max().item() * 10) / 10
            return [*head, "range", [low, max(low, high)]]
        if tensor.numel() <= _MAX_LISTED_INTEGERS:
            return [*head, "listed", tensor.flatten().tolist()]
        return [*head, "range" if (tensor == 0).any() else "nonzero", [int(tensor.min()), int(tensor.max())]]


def _function(name: str) -> Any:
    found: Any = torch
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _signatures(name: str) -> set[tuple[tuple[str, bool], ...]]:
    """The positional parameters of each overload, and whether each has a default."""
    if inspect.isfunction(function := _function(name)):
        found = inspect.signature(function).parameters.values()
        named = [p for p in found if p.kind is p.POSITIONAL_OR_KEYWORD]
        if named:
            return {tuple((p.name, p.default is not p.empty) for p in named)}
    packet = getattr(torch.ops.aten, name.rpartition(".")[2], None)
    schemas = [getattr(packet, overload)._schema for overload in packet.overloads()] if packet else []
    return {tuple((p.name, p.has_default_value()) for p in s.arguments if not p.kwarg_only) for s in schemas}


def _with_named_options(name: str, parts: list[str]) -> list[str]:
    """The minimizer can drop any keyword, but only the last of a row of positional arguments."""
    fitting = {signature[: len(parts)] for signature in _signatures(name) if len(signature) >= len(parts)}
    if len(fitting) != 1:
        return parts
    keywords = [f"{word}=" * is_optional for word, is_optional in fitting.pop()]
    return list(map(str.__add__, keywords, parts)) if sum(map(bool, keywords)) > 1 else parts


def _call(name: str, parts: list[str]) -> str:
    if callable(_function(name)):
        return f"torch.{name}({', '.join(parts)})".replace("torch.nn.functional.", "F.")
    if not hasattr(torch.Tensor, name) or parts[:1] != ["$0"] or name.startswith("__"):
        raise _Unprintable
    return f"$0.{name}({', '.join(parts[1:])})" if callable(getattr(torch.Tensor, name)) else f"$0.{name}"


def _printed(info: Any, dtype: torch.dtype) -> Iterator[tuple[str, _Printer]]:
    """Samples take turns by their argument types, so that each option survives the cut."""
    patterns: dict[str, dict[Any, tuple[str, _Printer]]] = {}
    # Not info.sample_inputs, which walks the stack and seeds every device for each sample.
    for sample in itertools.islice(info.sample_inputs_func(info, "cpu", dtype, False), _SAMPLES_READ):
        printer = _Printer(dtype)
        with contextlib.suppress(_Unprintable):
            parts = _with_named_options(info.name, [printer.show(v) for v in (sample.input, *sample.args)])
            options = {k: v for k, v in sample.kwargs.items() if k not in ("device", "requires_grad")}
            call = _call(info.name, parts + [f"{k}={printer.show(v)}" for k, v in options.items()])
            shapes = tuple(tensor.shape for tensor in printer.tensors)
            patterns.setdefault(re.sub(r"\b\d+", "0", call), {}).setdefault((call, shapes), (call, printer))
    turns = itertools.zip_longest(*(found.values() for found in patterns.values()))
    return filter(None, itertools.chain.from_iterable(turns))


def _sample(call: str, printer: _Printer, decomposer: _Decomposer) -> list[Any]:
    operands = [printer.operand(tensor) for tensor in printer.tensors]
    copies = {f"a{at}": tensor.clone() for at, tensor in enumerate(printer.tensors)}
    with _Recorder() as recorder:
        result = eval(call.replace("$T", str(printer.dtype)).replace("$", "a"), _NAMES | copies)
    first = result[0] if isinstance(result, list | tuple) else result
    called = {func for func, _, _ in recorder.calls}
    is_random = any(torch.Tag.nondeterministic_seeded in func.tags for func in called)
    # A norm in training mode, for one, writes to its running statistics.
    writes = not all(map(torch.equal, copies.values(), printer.tensors))
    if not isinstance(first, torch.Tensor) or writes or (is_random and "attention(" not in call):
        raise _Unprintable
    if re.search(r"dropout_p=0\.\d*[1-9]", call):
        raise _Unprintable
    leaves = set().union(*(decomposer.leaves(*made) for made in recorder.calls))
    return [
        call,
        operands,
        *(sorted(str(func).removeprefix("aten.") for func in s) for s in (called, leaves)),
    ]


def _operator(info: Any, decomposer: _Decomposer) -> dict[str, Any]:
    supported = info.supported_dtypes("cpu")
    samples: dict[str, list[Any]] = {}
    for kind, (dtypes, kept) in _KINDS.items():
        # An entry that this build cannot sample costs only itself.
        with contextlib.suppress(Exception):
            dtype = next(dtype for dtype in dtypes if dtype in supported)
            torch.default_generator.manual_seed(0)
            for call, printer in itertools.islice(_printed(info, dtype), kept):
                with contextlib.suppress(Exception):
                    sample = _sample(call, printer, decomposer)
                    samples.setdefault(kind, []).append(sample)
    return {
        "name": info.name.rpartition(".")[2],
        "dtypes": [name for name in _DTYPES.split() if getattr(torch, name) in supported],
        "differentiable": bool(info.supports_autograd),
        "samples": samples,
    }


def harvest() -> list[dict[str, Any]]:
    from torch.testing._internal.common_methods_invocations import op_db

    decomposer = _Decomposer()
    operators = (_operator(info, decomposer) for info in op_db if not _LEFT_OUT.fullmatch(info.name))
    return [operator for operator in operators if operator["samples"]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(harvest(), file, separators=(",", ":"))
