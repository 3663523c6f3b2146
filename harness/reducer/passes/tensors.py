"""Passes over the tensors that a case starts from: their values, dtypes, ranks and sizes."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchtrip.harness import needs
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import features, operations, trees, vocabulary
from torchtrip.harness.reducer.program import Program
from torchtrip.oracles.types.tensor_value import Number, TensorValue, dense_strides

# Trying each element alone costs a predicate call, which only a short literal repays.
_FEW_ELEMENTS = 4
_SPECIAL = {needs.NAN: math.isnan, needs.INF: math.isinf}


def starting_tensors(program: Program) -> dict[ast.expr, TensorValue]:
    """The outermost expressions that build an input, a buffer or a parameter from nothing."""
    found: dict[ast.expr, TensorValue] = {}
    inside: set[ast.AST] = set()
    for node in program.setup:
        if node in inside or not isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.Subscript):
            continue
        tensor = program.tensor(node)
        if (
            tensor
            and trees.last_name(node) not in ("Parameter", "Buffer")
            and "self" not in trees.identifiers(node)
        ):
            found[node] = tensor
            inside.update(trees.walk(node))
    return found


def _is_literal(node: ast.expr) -> bool:
    return not trees.identifiers(node).isdisjoint(("tensor", "full"))


def _is_drawn(node: ast.expr) -> bool:
    """Whether the expression is nothing but random numbers, so that it need not keep its values."""
    while isinstance(node, ast.Subscript | ast.Call) and not trees.callee(node).startswith("torch."):
        if operations.operator(node) not in (*vocabulary.VIEWS, "to", "requires_grad"):
            return False
        node = operations.operands(node)[0]
    return trees.callee(node) in ("torch.randn", "torch.randint")


def respell(program: Program, change: Callable[[TensorValue], TensorValue | None]) -> dict[ast.AST, ast.expr]:
    """Edits that apply `change` to every starting tensor."""
    edits: dict[ast.AST, ast.expr] = {}
    for node, tensor in starting_tensors(program).items():
        old = dataclasses.replace(tensor, values=None) if _is_drawn(node) else tensor
        if (new := change(old)) and new != old:
            edits[node] = trees.expression(new.source())
    return edits


def plain_tensors(program: Program) -> Iterator[ast.Module]:
    """Contiguous random tensors that need no gradient, or as many of those three as the failure allows."""
    changes: list[Callable[[TensorValue], TensorValue]] = [
        lambda t: TensorValue(t.dtype, t.shape),
        lambda t: dataclasses.replace(t, values=None, strides=None),
        lambda t: dataclasses.replace(t, values=None),
        lambda t: dataclasses.replace(t, strides=None, requires_grad=False),
        lambda t: dataclasses.replace(t, strides=None),
        lambda t: t,
    ]
    tensors = starting_tensors(program)
    for change in changes:
        spelled = {node: trees.expression(change(tensor).source()) for node, tensor in tensors.items()}
        edits = {old: new for old, new in spelled.items() if len(trees.walk(new)) < len(trees.walk(old))}
        yield from program.edit_all_then_each(edits)
    # Often one special value is all that a long literal is needed for.
    for node, tensor in tensors.items():
        if not _is_drawn(node) and tensor.values and len(tensor.values) > _FEW_ELEMENTS:
            for value in list({repr(value): value for value in tensor.values if _is_special(value)}.values())[
                :_FEW_ELEMENTS
            ]:
                yield program.edit({node: trees.expression(tensor.filled(value))})


def _is_special(value: Number) -> bool:
    return isinstance(value, float) and not 1e-6 < abs(value) < 1e4


def without_special(program: Program, need: Need) -> Iterator[ast.Module]:
    """The program with 1 for each NaN, or for each infinity."""

    def ordinary(tensor: TensorValue) -> TensorValue:
        values = (1.0 if isinstance(v, float) and _SPECIAL[need](v) else v for v in tensor.values or ())
        return dataclasses.replace(tensor, values=tensor.values and tuple(values))

    yield program.edit(respell(program, ordinary))


def with_dtype(program: Program, old: str, new: str) -> Iterator[ast.Module]:
    """The program with one dtype for another: everywhere, then in one place at a time."""
    edits = respell(program, lambda t: _converted(t, new) if t.dtype == old else None)
    inside = set(trees.walk(*edits))
    for node in trees.walk(program.tree):
        if node not in inside and features.named_dtype(node) == old:
            dtype = trees.expression(f"torch.{new}")
            is_cast = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            edits[node] = trees.method_call(operations.operands(node)[0], "to", dtype) if is_cast else dtype
    yield from program.edit_all_then_each(edits)
    # One of them may be an index, while the others must change together.
    for index in edits if old == "int64" and len(edits) > 2 else ():
        yield program.edit({node: edit for node, edit in edits.items() if node is not index})


def _converted(tensor: TensorValue, dtype: str) -> TensorValue | None:
    def convert(value: Number) -> Number:
        return (
            complex(value)
            if "complex" in dtype
            else float(value.real)
            if "float" in dtype
            else int(value.real)
        )

    try:
        return dataclasses.replace(
            tensor, dtype=dtype, values=tensor.values and tuple(map(convert, tensor.values))
        )
    except (ValueError, OverflowError):
        return None


def plainer_dtypes(program: Program) -> Iterator[ast.Module]:
    present = {tensor.dtype for tensor in starting_tensors(program).values()}
    for old in vocabulary.DTYPE_ORDER:
        if old in present or needs.dtype(old) in program.needs:
            for new in vocabulary.plainer_dtypes(old):
                yield from with_dtype(program, old, new)


def _window(tensor: TensorValue, ranges: Sequence[range]) -> TensorValue:
    steps = [math.prod(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape))]
    offsets = (
        sum(i * step for i, step in zip(index, steps, strict=True)) for index in itertools.product(*ranges)
    )
    values = None if tensor.values is None else tuple(tensor.values[offset] for offset in offsets)
    shape = tuple(map(len, ranges))
    strides = dense_strides(shape, tensor.axis_order) if tensor.axis_order else tensor.strides
    smaller = dataclasses.replace(tensor, shape=shape, values=values, strides=strides)
    long_axes = [axis for axis in smaller.axis_order or () if shape[axis] > 1]
    is_contiguous = smaller.axis_order is not None and long_axes == sorted(long_axes)
    return dataclasses.replace(smaller, strides=None) if is_contiguous else smaller


def fewer_dimensions(program: Program) -> Iterator[ast.Module]:
    """Never down to no dimension, which is an oddity of its own."""
    rank = max((len(tensor.shape) for tensor in starting_tensors(program).values()), default=0)

    def flattened(tensor: TensorValue) -> TensorValue:
        count = tensor.count if tensor.values is not None else min(tensor.count, 2)
        return dataclasses.replace(tensor, shape=(count,), strides=None) if len(tensor.shape) > 1 else tensor

    def without_axis(axis: int, tensor: TensorValue) -> TensorValue | None:
        if len(tensor.shape) < rank or not tensor.shape[axis]:
            return None
        thin = _window(tensor, [range(1 if i == axis else n) for i, n in enumerate(tensor.shape)])
        strides = thin.strides and thin.strides[:axis] + thin.strides[axis + 1 :]
        return dataclasses.replace(thin, shape=thin.shape[:axis] + thin.shape[axis + 1 :], strides=strides)

    if rank > 1:
        yield program.edit(respell(program, flattened))
    for axis in sorted({0, rank - 1}) if rank > 1 else []:
        yield program.edit(respell(program, functools.partial(without_axis, axis)))
    for need in (needs.ZERO_DIM, needs.EMPTY):
        if need in program.needs:
            yield from with_ordinary_shapes(program, need)


def with_ordinary_shapes(program: Program, need: Need) -> Iterator[ast.Module]:
    """The program with its 0-d or its empty tensors made ordinary."""

    def ordinary(tensor: TensorValue) -> TensorValue:
        if need == needs.ZERO_DIM:
            return tensor if tensor.shape else dataclasses.replace(tensor, shape=(1,))
        return tensor if tensor.count else TensorValue(tensor.dtype, tuple(n or 2 for n in tensor.shape))

    return program.edit_all_then_each(respell(program, ordinary))


def smaller_sizes(program: Program) -> Iterator[ast.Module]:
    """Shrinks every dimension of one size together, since those are the ones that must agree."""
    tensors = starting_tensors(program)
    layers = [n for n in program.setup if isinstance(n, ast.Call) and vocabulary.layer_operator(n)]
    widths = {n for layer in layers for a in layer.args[:2] if isinstance(n := trees.number(a), int)}
    sizes = sorted({n for tensor in tensors.values() for n in tensor.shape} | widths, reverse=True)
    if len(large := [size for size in sizes if size > 2]) > 1:
        yield from _resized(program, layers, dict.fromkeys(large, range(2)))
    written = {
        n
        for node, tensor in tensors.items()
        if _is_literal(node) and not _is_plain(tensor)
        for n in tensor.shape
    }
    for size in sizes:
        half = (size + 1) // 2
        windows = [range(n) for n in sorted({2, half, size - max(1, size // 4)}) if 1 < n < size]
        if size in written and size > 1:
            # In a literal, the element that matters may be any, or in either half.
            windows += dict.fromkeys((range(1), range(half), range(half, size)))
        for window in windows:
            yield from _resized(program, layers, {size: window})


def _is_plain(tensor: TensorValue) -> bool:
    return tensor.source() == TensorValue(tensor.dtype, tensor.shape).source()


def _resized(
    program: Program, layers: Sequence[ast.Call], windows: Mapping[int, range]
) -> Iterator[ast.Module]:
    def smaller(nodes: Sequence[ast.AST]) -> dict[ast.AST, ast.expr]:
        constants = (n for n in trees.every(ast.Constant, *nodes) if type(n.value) is int)
        return {
            n: ast.Constant(len(windows[n.value]))
            for n in constants
            if isinstance(n.value, int) and n.value in windows
        }

    edits: dict[ast.AST, ast.expr] = {}
    for node, tensor in starting_tensors(program).items():
        if not windows.keys() & tensor.shape:
            continue
        # One that is too large to write out would lose its values.
        is_written = tensor.values is not None and _is_literal(node)
        if is_written or tensor.strides is not None or (not _is_drawn(node) and _skips_start(windows)):
            drawn = dataclasses.replace(tensor, values=None) if _is_drawn(node) else tensor
            edits[node] = trees.expression(
                _window(drawn, [windows.get(n, range(n)) for n in tensor.shape]).source()
            )
        else:
            edits |= smaller(
                [size for call in trees.every(ast.Call, node) for size in features.written_shape(call) or []]
            )
    calls = trees.every(ast.Call, *program.running)
    shaped = [
        a
        for c in calls
        if operations.operator(c) in vocabulary.RESHAPES | vocabulary.SIZED_FACTORIES
        for a in c.args
    ]
    edits |= smaller([*shaped, *(a for layer in layers for a in layer.args[:2])])
    yield program.edit(edits)
    if rest := smaller([a for layer in layers for a in layer.args[2:]]):
        yield program.edit(edits | rest)


def _skips_start(windows: Mapping[int, range]) -> bool:
    return any(window.start for window in windows.values())


def rounder_elements(program: Program) -> Iterator[ast.Module]:
    literals = {
        node: t
        for node, t in starting_tensors(program).items()
        if _is_literal(node) and t.values and t.inexact
    }

    def spelled(tensor: TensorValue, values: Sequence[Number]) -> ast.expr:
        return trees.expression(dataclasses.replace(tensor, values=tuple(values)).source())

    if program.needs.issuperset(_SPECIAL):
        for need in _SPECIAL:
            yield from without_special(program, need)
    # No float has this many digits, so the last step only makes every NaN the plain one.
    for digits in (0, 1, 3, 400) if literals else ():
        yield program.edit(
            {n: spelled(t, [_rounded(v, digits) for v in t.values or ()]) for n, t in literals.items()}
        )
    for node, tensor in literals.items():
        values = tensor.values or ()
        for index in range(len(values)) if len(values) <= _FEW_ELEMENTS else ():
            yield program.edit(
                {node: spelled(tensor, [*values[:index], type(values[0])(1), *values[index + 1 :]])}
            )


def _rounded(value: Number, digits: int) -> Number:
    if isinstance(value, complex):
        return complex(round(value.real, digits), round(value.imag, digits))
    if math.isnan(value):
        return math.nan
    return round(value, digits) + 0.0 if value else value
