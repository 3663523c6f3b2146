"""What it takes to run Inductor's Triton kernels on CPU tensors, in Triton's interpreter.

Each function is one patch. A worker gives it a `patch` that can be undone. A reproducer holds its source,
and gives it `setattr`. So a patch uses nothing of this file but the imports.
"""

from __future__ import annotations

import ast
import collections
import copy
import functools
import math
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._inductor.config
import torch.utils._triton
import triton.language as tl
from torch._inductor import graph, ir, scheduler
from torch._inductor.runtime import hints, triton_helpers, triton_heuristics
from triton.runtime import JITFunction, interpreter

Patch = Callable[[Any, str, Any], None]


def interpret(patch: Patch) -> None:
    """Inductor writes Triton kernels for the CPU, and Triton interprets them."""
    os.environ["TRITON_INTERPRET"] = "1"
    patch(torch._inductor.config, "cpu_backend", "triton")
    patch(torch.utils._triton, "triton_hash_with_backend", lambda: "INTERPRETER")
    patch(triton_helpers, "set_driver_to_cpu", lambda: None)
    # Beside GPU tensors, a 0-d CPU tensor is passed by value.
    patch(graph.GraphLowering, "is_unspec_arg", lambda self, name: False)
    # Triton's own helpers were defined before the variable was set.
    rewritten = functools.cache(lambda fn: interpreter.InterpretedFunction(fn).rewrite())
    for kind in (JITFunction, interpreter.InterpretedFunction):
        patch(kind, "__call__", lambda self, *args, **kwargs: rewritten(self.fn)(*args, **kwargs))
    patch(interpreter.InterpretedFunction, "rewritten_fn", {})
    patch_language = interpreter._patch_lang

    def patch_for_helpers_too(kernel: Any) -> Any:
        scope = patch_language(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        # Triton 3.5's own fails with NumPy 2.4.
        tl.tensor.__index__ = lambda self: int(self.handle.data.item())
        return scope

    patch(interpreter, "_patch_lang", patch_for_helpers_too)


def type_scalars(patch: Patch) -> None:
    """A scalar argument has the type that the kernel declares. The interpreter goes by its value."""
    run = triton_heuristics.CachingAutotuner._interpret_args_grid

    def typed(value: Any, kind: str) -> Any:
        if kind not in ("i32", "i64", "fp32", "fp64"):
            return value
        dtype = tl.dtype(kind.replace("i", "int"))
        data = np.array([value], interpreter._get_np_dtype(dtype))
        return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)

    def arguments(self: Any, args: Any, config: Any) -> Any:
        args, grid = run(self, args, config)
        return tuple(map(typed, args, self.triton_meta["signature"].values())), grid

    patch(triton_heuristics.CachingAutotuner, "_interpret_args_grid", arguments)


def apply_logic_to_elements(patch: Patch) -> None:
    """In a kernel, `not`, `and` and `or` work on each element. The interpreter takes any block to be true."""

    def call(function: str, *args: Any) -> Any:
        return ast.Call(ast.parse(function, mode="eval").body, list(args), [])

    class Transformer(interpreter.ASTTransformer):  # type: ignore[misc]
        def visit_UnaryOp(self, node: Any) -> Any:
            self.generic_visit(node)
            if not isinstance(node.op, ast.Not):
                return node
            return call("lambda x: x == 0 if hasattr(x, 'handle') else not x", node.operand)

        def visit_BoolOp(self, node: Any) -> Any:
            word = "and" if isinstance(node.op, ast.And) else "or"
            join = f"lambda x, y: x.logical_{word}(y()) if hasattr(x, 'handle') else x {word} y()"
            result, *others = map(self.visit, node.values)
            for other in others:
                later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), other)
                result = call(join, result, later)
            return result

    patch(interpreter.FunctionRewriter, "ast_transformer", Transformer())


def add_libdevice(patch: Patch) -> None:
    """The interpreter has only stubs of CUDA's math library."""
    functions = {
        "nearbyint": torch.round,
        "llrint": lambda x: x.round().long(),
        "signbit": lambda x: x.signbit().int(),
        "ilogb": lambda x: x.frexp().exponent - 1,
        "fma": lambda x, y, z: (x.double() * y + z).to(x.dtype),
        "mul_rn": torch.mul,
        "rcp_rn": torch.reciprocal,
        "cyl_bessel_i0": torch.special.i0,
        "cyl_bessel_i1": torch.special.i1,
    }

    def call(function: Any, *args: Any) -> Any:
        operands = [interpreter.interpreter_semantic.to_tensor(arg) for arg in args]
        result = function(*(torch.from_numpy(x.handle.data.copy()) for x in operands)).numpy()
        dtype = tl.int1 if result.dtype == bool else getattr(tl, result.dtype.name)
        is_block = any(x.type.is_block() for x in operands)
        kind = tl.block_type(dtype, list(result.shape)) if is_block else dtype
        return tl.tensor(interpreter.TensorHandle(result, dtype), kind)

    for name in dir(tl.extra.libdevice):
        special = getattr(torch.special, name, None) or getattr(torch.special, f"bessel_{name}", None)
        function = functions.get(name) or getattr(torch, name, special)
        if function and not name.startswith("_") and name != "round":
            patch(tl.extra.libdevice, name, functools.partial(call, function))


def round_narrow_floats(patch: Patch) -> None:
    """The interpreter truncates to bfloat16 and float8, and computes with their bits as integers."""
    builder = interpreter.InterpreterBuilder
    cast, binary = builder.cast_impl, builder.binary_op
    narrow = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}

    def rounding_cast(self: Any, source: Any, kind: Any, rounding: Any = None) -> Any:
        old, new = narrow.get(source.dtype.scalar.name), narrow.get(kind.scalar.name)
        if old:
            wide = torch.from_numpy(source.data.copy()).view(old).float().numpy()
            source = interpreter.TensorHandle(wide, tl.float32)
        if not new:
            return cast(self, source, kind)
        bits = torch.uint16 if new.itemsize == 2 else torch.uint8
        data = torch.from_numpy(source.data.copy()).to(new).view(bits).numpy()
        return interpreter.TensorHandle(data, kind.scalar)

    def rounding_binary(self: Any, x: Any, y: Any, op: Any) -> Any:
        if x.dtype.scalar.name not in narrow:
            return binary(self, x, y, op)
        result = binary(self, self.cast_impl(x, tl.float32), self.cast_impl(y, tl.float32), op)
        return result if result.data.dtype == bool else self.cast_impl(result, x.dtype)

    patch(builder, "cast_impl", rounding_cast)
    patch(builder, "create_fp_to_fp", rounding_cast)
    patch(builder, "binary_op", rounding_binary)


def check_accesses(patch: Patch) -> None:
    """Switches the kernels' assertions on, and holds each load and store to the memory of one argument."""
    builder = interpreter.InterpreterBuilder
    spans: list[tuple[int, int]] = []
    copy_arguments = interpreter.GridExecutor._init_args_hst

    def note_arguments(self: Any, args: Any, kwargs: Any) -> Any:
        storages = (arg.untyped_storage() for arg in args if torch.is_tensor(arg))
        spans[:] = [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]
        return copy_arguments(self, args, kwargs)

    def check(name: str, verb: str, pointers_at: int, mask_at: int) -> None:
        access = getattr(builder, name)

        def checked(self: Any, *args: Any) -> Any:
            pointers, mask = np.broadcast_arrays(args[pointers_at].data, args[mask_at].data)
            used = pointers[mask.astype(bool)]
            if used.size and not any(start <= used.min() and used.max() < end for start, end in spans):
                raise IndexError(f"a Triton kernel {verb} outside its tensor")
            return access(self, *args)

        patch(builder, name, checked)

    def device_assert(self: Any, condition: Any, message: str) -> None:
        if not condition:
            raise IndexError(f"a Triton kernel fails its assertion: {message}")

    patch(interpreter.GridExecutor, "_init_args_hst", note_arguments)
    check("create_masked_load", "loads from", 0, 1)
    check("create_masked_store", "stores", 0, 2)
    check("create_atomic_rmw", "updates memory", 1, 3)
    patch(builder, "create_assert", device_assert)
    options = interpreter.InterpreterOptions(debug=True, sanitize_overflow=False)
    patch(interpreter.interpreter_builder, "options", options)


def schedule_as_for_gpu(patch: Patch) -> None:
    """The scheduler takes its GPU branches, with the numbers of an H100."""

    def only_in(*callers: str) -> Any:
        # Its other callers would ask for streams and device indices.
        return lambda device: sys._getframe(1).f_code.co_name in callers

    numbers = {"type": "cpu", "multi_processor_count": 132, "cc": 90, "major": 9, "warp_size": 32}
    numbers |= {"regs_per_multiprocessor": 65536, "max_threads_per_multi_processor": 2048}
    numbers |= {"max_threads_per_block": 1024}
    h100 = hints.DeviceProperties._make(map(numbers.get, hints.DeviceProperties._fields))
    patch(hints.DeviceProperties, "create", lambda device: h100)
    patch(scheduler.BaseSchedulerNode, "is_cpu", lambda self: False)
    patch(scheduler.BaseSchedulerNode, "is_gpu", lambda self: True)
    patch(scheduler, "is_gpu", only_in("_compute_attrs"))
    patch(ir, "is_gpu", only_in("create", "simplify_and_reorder"))
    if hasattr(scheduler, "_is_gpu_triton_backend"):
        patch(scheduler, "_is_gpu_triton_backend", lambda first, second: True)


def vary_blocks(patch: Patch) -> None:
    """A GPU may autotune to any block size. Each launch of a kernel takes the next, the largest first."""
    run: Any = triton_heuristics.CachingAutotuner.run
    launches: dict[Any, int] = collections.defaultdict(int)

    def run_next(self: Any, *args: Any, **kwargs: Any) -> Any:
        def programs(config: Any) -> Any:
            return math.prod(self._interpret_args_grid(args, config)[1])

        own = self.configs
        largest, *others = sorted(own, key=programs)
        # Small tensors get one block. These kinds take any power of two, as in coordinate descent tuning.
        is_free = self.heuristic_type.name in ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION")
        if is_free and all(name.endswith("BLOCK") for name in largest.kwargs):
            others.append(copy.copy(largest))
            others[-1].kwargs = {name: max(size // 2, 1) for name, size in largest.kwargs.items()}
        # Each program of the grid is a run of the kernel in Python.
        choices = [largest, *(config for config in reversed(others) if programs(config) <= 32)]
        self.configs = [choices[launches[self] % len(choices)]]
        launches[self] += 1
        try:
            return run(self, *args, **kwargs)
        finally:
            self.configs = own

    patch(triton_heuristics.CachingAutotuner, "run", run_next)


def combine_as_trees(patch: Patch) -> None:
    """Reductions and scans combine whole blocks, as on a GPU. The interpreter goes element by element."""
    reduce_slowly = interpreter.ReduceOps.generic_reduce

    def combine(self: Any, left: Any, right: Any, inputs: Any) -> Any:
        operands = (
            self.to_tensor(data, x.dtype)
            for side in (left, right)
            for data, x in zip(side, inputs, strict=True)
        )
        results = self.combine_fn(*operands)
        results = [results] if isinstance(results, tl.tensor) else results
        return [np.broadcast_to(x.handle.data, left[0].shape) for x in results]

    def reduce(self: Any, inputs: Any) -> Any:
        if self.axis is None:
            return reduce_slowly(self, inputs)
        blocks = [x.handle.data for x in inputs]
        while blocks[0].shape[self.axis] > 1:
            left, right = zip(*(np.split(block, 2, self.axis) for block in blocks), strict=True)
            blocks = combine(self, left, right, inputs)
        blocks = blocks if self.keep_dims else [block.squeeze(self.axis) for block in blocks]
        return [self.to_tensor(block, x.dtype) for block, x in zip(blocks, inputs, strict=True)]

    def scan(self: Any, inputs: Any) -> Any:
        blocks = [x.handle.data for x in inputs]
        places = np.indices(blocks[0].shape)[self.axis]
        for step in range(int(places.max()).bit_length()):
            combined = combine(self, [np.roll(x, 2**step, self.axis) for x in blocks], blocks, inputs)
            blocks = [np.where(places < 2**step, old, new) for old, new in zip(blocks, combined, strict=True)]
        return [self.to_tensor(block, x.dtype) for block, x in zip(blocks, inputs, strict=True)]

    patch(interpreter.ReduceOps, "generic_reduce", reduce)
    patch(interpreter.ScanOps, "generic_scan", scan)
