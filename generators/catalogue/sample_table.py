"""One operator on operands of its own: OpInfo's samples, and ours for what it lacks of Core ATen."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchtrip.generators.base import cache


class Operand(NamedTuple):
    shape: list[int]
    # Empty for the dtype under test.
    dtype: str
    # What `values` are: "listed", the ends of a "range", those of a "nonzero" range, or "any".
    kind: str
    values: list[Any]


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    # A form over the operands $0, $1..., in which $T is the dtype under test.
    call: str
    operands: tuple[Operand, ...]
    dtypes: tuple[str, ...]
    # The ATen operators that it calls, and those that are left of them after export's decompositions.
    called: tuple[str, ...]
    leaves: tuple[str, ...]
    differentiable: bool = False


_KINDS = {
    "f": ("float32", "float64", "float16", "bfloat16"),
    "i": ("int64", "int32", "int16", "int8", "uint8"),
    "b": ("bool",),
    "c": ("complex64",),
}


def _floats(*shape: int, low: float = -2) -> Operand:
    return Operand(list(shape), "", "range", [low, 2])


def _indices(*values: int) -> Operand:
    return Operand([len(values)], "torch.int64", "listed", list(values))


def _ours(operator: str, call: str, *operands: Operand, kind: str = "f") -> Sample:
    """In `call`, @ is the ATen operator itself."""
    text = call.replace("@", f"torch.ops.aten.{operator}")
    return Sample(operator.partition(".")[0], text, operands, _KINDS[kind], (operator,), (operator,))


_MATRIX, _IMAGE, _POOLED, _CHANNELS = _floats(3, 4), _floats(2, 4, 6, 6), _floats(2, 4, 3, 3), _floats(4)
_SPREAD, _INTEGERS = _floats(4, low=0.5), Operand([3, 4], "", "range", [0, 9])
_OURS = [
    *(
        _ours(f"{name}.Scalar", "@($0, 1.5)", _MATRIX)
        for name in ("add", "sub", "mul", "div", "fmod", "remainder")
    ),
    *(_ours(f"{name}.Scalar", "@($0, 0.5)", _MATRIX) for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    *(_ours(f"bitwise_{name}.Scalar", "@($0, 6)", _INTEGERS, kind="i") for name in ("and", "or", "xor")),
    _ours("div.Scalar_mode", '@($0, 0.75, rounding_mode="floor")', _MATRIX),
    _ours("pow.Scalar", "2.0 ** $0", _MATRIX),
    _ours("var.dim", "@($0, [1], False)", _MATRIX),
    _ours("copy.default", "@($0, $1)", _MATRIX, _CHANNELS),
    _ours("fill.Scalar", "@($0, 2.5) + $0", _MATRIX),
    _ours("as_strided.default", "($0 + 1).as_strided([2, 3], [4, 1], 1)", _MATRIX),
    _ours("slice_scatter.default", "$0.slice_scatter($1, 1, 0, 4, 2)", _MATRIX, _floats(3, 2)),
    _ours("embedding.default", "F.embedding($0, $1)", _indices(2, 0, 2), _MATRIX),
    _ours("_embedding_bag.default", "@($0, $1, $2)[0]", _MATRIX, _indices(2, 0, 1, 2), _indices(0, 3)),
    _ours("col2im.default", "F.fold($0, [4, 4], 2, stride=1)", _floats(1, 8, 9)),
    _ours("avg_pool1d.default", "F.avg_pool1d($0, 2, ceil_mode=True)", _floats(2, 3, 7)),
    _ours("adaptive_avg_pool1d.default", "F.adaptive_avg_pool1d($0, 1)", _floats(2, 3, 7)),
    _ours("upsample_nearest2d.vec", "F.interpolate($0, scale_factor=1.5)", _IMAGE),
    _ours("upsample_bilinear2d.vec", 'F.interpolate($0, size=[4, 9], mode="bilinear")', _IMAGE),
    _ours("_native_batch_norm_legit.no_stats", "@($0, $1, None, True, 0.1, 1e-5)[0]", _IMAGE, _CHANNELS),
    _ours(
        "_native_batch_norm_legit_no_training.default", "F.batch_norm($0, $1, $2)", _IMAGE, _CHANNELS, _SPREAD
    ),
    _ours("_local_scalar_dense.default", "$0 + $1.sum().item()", _MATRIX, _indices(1, 2)),
    _ours("native_dropout.default", "@($0, 0.5, False)[0]", _MATRIX),
    # What is sure of random numbers and of new memory.
    _ours("rand.default", "torch.rand(3, 4).floor() + $0", _MATRIX),
    _ours("randn.default", "(torch.randn(3, 4).abs() < 50) * $0", _MATRIX),
    _ours("randperm.default", "torch.randperm(6).sum() + $0", _MATRIX),
    _ours("empty.memory_format", "torch.empty(3, 4, dtype=$T).copy_($0)", _CHANNELS),
    _ours("empty_strided.default", "torch.empty_strided([3, 4], [1, 3], dtype=$T).copy_($0)", _CHANNELS),
    # These are in a graph that was exported for training.
    _ours("_adaptive_avg_pool2d_backward.default", "@($0, $1)", _POOLED, _IMAGE),
    _ours(
        "avg_pool2d_backward.default", "@($0, $1, [2, 2], [2, 2], [0, 0], False, True, None)", _POOLED, _IMAGE
    ),
    _ours(
        "max_pool2d_with_indices_backward.default",
        "@($0, $1, [2, 2], [2, 2], [0, 0], [1, 1], False, F.max_pool2d($1, 2, return_indices=True)[1])",
        _POOLED,
        _IMAGE,
    ),
    _ours(
        "convolution_backward.default",
        "@($0, $1, $2, [4], [2, 2], [0, 0], [1, 1], False, [0, 0], 1, [True, True, True])",
        _POOLED,
        _IMAGE,
        _floats(4, 4, 2, 2),
    ),
    _ours("embedding_dense_backward.default", "@($0, $1, 4, -1, False)", _MATRIX, _indices(2, 0, 2)),
    _ours(
        "native_layer_norm_backward.default",
        "@($0, $1, [4], $2, $3, $4, $4, [True, True, True])",
        *(_MATRIX, _MATRIX, _floats(3, 1), _floats(3, 1, low=0.5), _CHANNELS),
    ),
    _ours(
        "native_group_norm_backward.default",
        "@($0, $1, $2, $3, $4, 2, 4, 9, 2, [True, True, True])",
        *(_POOLED, _POOLED, _floats(2, 2), _floats(2, 2, low=0.5), _CHANNELS),
    ),
]


@functools.cache
def by_operator() -> list[list[Sample]]:
    """The samples of each entry of OpInfo, and then each of ours as an operator of its own."""
    found = [
        [
            Sample(
                entry["name"],
                call,
                tuple(Operand(*operand) for operand in operands),
                tuple(dtype for dtype in _KINDS[kind] if dtype in entry["dtypes"]),
                tuple(called),
                tuple(leaves),
                entry["differentiable"],
            )
            for kind, samples in entry["samples"].items()
            for call, operands, called, leaves in samples
            # A negative epsilon makes NaN of a small variance, and is no argument that a model has.
            if "eps=-" not in call
        ]
        for entry in cache.load("opinfo") or []
    ]
    return [*filter(None, found), *([sample] for sample in _OURS)]
