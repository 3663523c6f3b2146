"""Fills the holes of a form with values that suit its operand `$x`.

A method of Holes, or an entry of SIMPLE, fills the hole of its name.
A digit after the name, as in `$dim2`, asks for another value.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import torch

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import literals, operands
from torchtrip.generators.program import memory, recipes
from torchtrip.generators.program.policy import LATER_BATCHES
from torchtrip.generators.program.recipes import Shape, kind
from torchtrip.generators.program.scope import Scope, Variable

_HOLE = re.compile(r"([A-Za-z_]+)\d*(?::(.*))?")
_MAX_LISTED = 12
# The holes that need only the scope, and those that stand for a form.
SIMPLE: dict[str, Callable[[Scope], str] | str] = {
    "scalar": literals.scalar,
    "real": literals.real,
    "float": literals.floating,
    "int": literals.integer,
    "device": operands.device,
    "low": "{0|-1|0.0|-0.5|$real}",
    "high": "{1|6|0.5|6.0|$real2}",
    "wide": "torch.{uint16|uint32|uint64}",
}


class Holes:
    def __init__(
        self, scope: Scope, x: Variable, written: torch.Tensor | None = None, /, **given: str
    ) -> None:
        """`written` is about to be changed, so no other operand may share its memory."""
        self._scope, self._chooser, self._program = scope, scope.chooser, scope.program
        self._x, self._written = x, written
        self._shape: Shape = tuple(x.value.shape)
        self._dtype: torch.dtype = x.value.dtype
        self.filled = {"x": x.name, **given}
        # A buffer that took a value with a history would drag that history into the next call.
        self._grad = written is None or not memory.shares(written, self._program.state)

    def expand(self, form: str) -> str:
        return forms.expand(form, self._chooser, self._fill)

    def define(self, hole: str, form: str) -> str:
        """Make a hole of a form, so that its choices are made once."""
        self.filled[hole] = self.expand(form)
        return self.filled[hole]

    def _fill(self, hole: str) -> str:
        if hole not in self.filled:
            match = _HOLE.fullmatch(hole)
            if match is None:
                raise ValueError(f"malformed hole {hole!r}")
            if simple := SIMPLE.get(match[1]):
                self.filled[hole] = self.expand(simple) if isinstance(simple, str) else simple(self._scope)
            else:
                method = getattr(self, match[1])
                self.filled[hole] = str(method() if match[2] is None else method(match[2]))
        return self.filled[hole]

    def _number(self, hole: str) -> int:
        return int(hole if hole.lstrip("-").isdigit() else self._fill(hole))

    def _sizes(self, text: str) -> Shape:
        return tuple(self._number(size) for size in text.split(",") if size)

    # Other tensors

    def _others(self) -> list[Variable]:
        others = [v for v in self._scope.tensors() if v is not self._x]
        if self._written is not None:
            others = [v for v in others if not memory.shares(v.value, [self._written])]
        return others if self._grad else [v for v in others if not v.value.requires_grad]

    def _partner(self, candidates: list[Variable], shape: Shape, dtype: torch.dtype) -> str:
        if candidates and not self._chooser.chance(0.15):
            return self._scope.choose(candidates).name
        try:
            return self._scope.journal.first_of(1, lambda: self._new(shape, dtype))
        except Reject:
            require(candidates or (self._written is None and shape == self._shape))
            return (candidates[0] if candidates else self._x).name

    def _new(self, shape: Shape, dtype: torch.dtype) -> str:
        return operands.new_tensor(self._scope, shape, dtype, grad=self._grad).name

    def _broadcasts(self, other: torch.Tensor) -> bool:
        pairs = zip(reversed(self._shape), reversed(other.shape), strict=False)
        if self._written is not None:
            return other.dim() <= len(self._shape) and all(theirs in (1, ours) for ours, theirs in pairs)
        return all(ours == theirs or 1 in (ours, theirs) for ours, theirs in pairs)

    def y(self) -> str:
        """Any tensor that broadcasts with x."""
        shape = self._shape
        shape = self._chooser.pick((shape, shape, shape[-1:], (), (*shape[:-1], 1)[: len(shape)]))
        dtype = recipes.draw_dtype(self._program) if self._chooser.chance(0.5) else self._dtype
        return self._partner([v for v in self._others() if self._broadcasts(v.value)], shape, dtype)

    def same(self) -> str:
        found = [v for v in self._others() if v.value.shape == self._shape and v.value.dtype == self._dtype]
        return self._partner(found, self._shape, self._dtype)

    def like(self) -> str:
        """As `$same`, but a new one wherever there is room for it."""
        try:
            return self._scope.journal.first_of(1, lambda: self._new(self._shape, self._dtype))
        except Reject:
            return self.same()

    def alike(self) -> str:
        """The shape of x, with any dtype."""
        found = [v for v in self._others() if v.value.shape == self._shape]
        return self._partner(found, self._shape, recipes.draw_dtype(self._program))

    def floats(self) -> str:
        found = [v for v in self._others() if kind(v.value.dtype) == "f"]
        return self._partner(found, (), recipes.draw_dtype(self._program, "f"))

    def mask(self) -> str:
        found = [v for v in self._others() if v.value.dtype == torch.bool and v.value.shape == self._shape]
        if not found and kind(self._dtype) in "if" and not self._chooser.chance(0.3):
            return self.expand("$x {>|<|>=|!=} {0|1}")
        return self._partner(found, self._shape, torch.bool)

    def element(self) -> str:
        found = [v for v in self._others() if not v.value.dim() and v.value.dtype == self._dtype]
        return self._partner(found, (), self._dtype)

    def _weight(self, shape: Shape, dtype: torch.dtype, values: str = "") -> str:
        return operands.new_weight(self._scope, shape, dtype, values, self._grad and not values).name

    def new(self, sizes: str) -> str:
        make = self._new if self._chooser.chance(0.2) else self._weight
        return make(self._sizes(sizes), self._dtype)

    def channels(self) -> str:
        """One value for each channel."""
        shape = (self.C(), *[1] * (len(self._shape) - 2))
        return self._weight(self._chooser.pick((shape, (1, *shape))), self._dtype)

    def table(self) -> str:
        """A row of floats for each of `$count` classes."""
        return self._weight(self._sizes("count,n"), recipes.draw_dtype(self._program, "f"))

    def positive(self, sizes: str) -> str:
        return self._weight(self._sizes(sizes), self._dtype, "positive")

    def bools(self, sizes: str) -> str:
        return self._weight(self._sizes(sizes), torch.bool)

    def bytes(self, sizes: str) -> str:
        return self._weight(self._sizes(sizes), torch.int8, "plain")

    def cache(self, sizes: str) -> str:
        """A buffer to write to."""
        require(not self._scope.pure)
        source = recipes.source(recipes.Recipe(self._sizes(sizes), self._dtype), self._chooser)
        name = operands.attribute(self._scope, "cache", source, buffer=True)
        self._scope.journal.append(self._program.state, self._scope.evaluate(name))
        return name

    def linear(self, sizes: str) -> str:
        inputs, outputs = self._sizes(sizes)
        dtype = "" if self._dtype == torch.float32 else f", dtype={self._dtype}"
        source = self.expand(f"torch.nn.Linear({inputs}, {outputs}{{|, bias=False}}{dtype})")
        return operands.attribute(self._scope, "linear", source)

    def boundaries(self) -> str:
        values = self._chooser.pick(("[-1, 0, 2]", "[-0.5, 0.0, 0.0, 1.5]", "[1.0]"))
        return operands.constant(self._scope, "edges", f"torch.tensor({values})")

    def definite(self) -> str:
        """A matrix that is well conditioned whatever x holds."""
        require(self._shape[0] and self._dtype in (torch.float32, torch.float64))
        return self.expand(
            "$x.nan_to_num().tanh() @ $x.nan_to_num().tanh().t() + torch.eye($x.size(0)$device)"
        )

    # Scalars

    def fill(self) -> str:
        """A scalar that the dtype of x can hold."""
        if kind(self._dtype) in "fc":
            return literals.real(self._scope)
        if self._dtype == torch.bool:
            return self.expand("{True|False|1|0}")
        return self.expand("{1|0|7|2.0|-3}" if self._dtype.is_signed else "{1|0|7}")

    def near(self, value: str) -> str:
        return literals.floating(self._scope) if self._chooser.chance(0.25) else value

    # Dtypes

    def dtype(self) -> torch.dtype:
        if self._chooser.chance(0.3):
            return self._chooser.pick((torch.float32, torch.int64, torch.int32, torch.bool))
        return recipes.draw_dtype(self._program)

    def fdtype(self) -> torch.dtype:
        return recipes.draw_dtype(self._program, "f")

    def tame(self) -> str:
        """x, within the range of every integer dtype."""
        require(kind(self._dtype) != "c")
        return self._x.name + (".nan_to_num().clamp(0, 100)" if kind(self._dtype) == "f" else "")

    def castable(self) -> str:
        """x, made safe to cast to `$dtype`."""
        wanted = kind(getattr(torch, self._fill("dtype").removeprefix("torch.")))
        require(kind(self._dtype) != "c" or wanted == "c")
        return self.tame() if wanted == "i" else self._x.name

    # Sizes

    def _fixed(self, dim: int) -> int:
        require(-len(self._shape) <= dim < len(self._shape))
        require(not self._program.policy.varies(self._shape[dim]))
        return self._shape[dim]

    def _least(self, size: int) -> int:
        return min(LATER_BATCHES) if self._program.policy.varies(size) else size

    def _size(self, dim: int) -> str:
        if self._program.policy.varies(self._shape[dim]) or self._chooser.chance(0.25):
            return self._chooser.pick((f"{self._x.name}.size({dim})", f"{self._x.name}.shape[{dim}]"))
        return str(self._shape[dim])

    def N(self) -> int:
        return self._fixed(0)

    def C(self) -> int:
        return self._fixed(1)

    def L(self) -> int:
        return self._fixed(-1)

    def R(self) -> int:
        return self._fixed(-2)

    def n(self) -> int:
        is_wide = self._program.uses("vector-sizes", 0.4)
        return self._chooser.pick(recipes.VECTOR_SIZES[:6] if is_wide else self._program.policy.sizes)

    def half(self) -> int:
        return self.L() // 2

    def count(self) -> int:
        return self._chooser.pick((3, 4, 2))

    def length(self) -> str:
        return self._size(-1)

    def kernel(self) -> int:
        return max(min(self._chooser.pick((1, 2, 3, 3, 2)), *self._shape[2:], 3), 1)

    def _divisor(self, size: int) -> int:
        return self._chooser.pick([n for n in range(1, max(size, 1) + 1) if size % n == 0])

    def groups(self) -> int:
        return self._divisor(self.C())

    def heads(self) -> int:
        return self._divisor(self.L())

    def multiple(self) -> int:
        return self._number("groups") * self._chooser.between(1, 2)

    def sizes(self) -> str:
        return f"[{', '.join(self._size(dim) for dim in range(len(self._shape))) or 1}]"

    def shape(self) -> str:
        """Another shape with as many elements."""
        if not self._shape:
            return self.expand("[{1|-1|1, 1}]")
        rest = math.prod(size for size in self._shape if not self._program.policy.varies(size))
        first = self._divisor(rest)
        options = ("-1", f"{first}, -1", f"-1, {first}", f"{self._size(0)}, -1", f"1, -1, {first}", "-1, 1")
        return f"[{self._chooser.pick(options)}]"

    def expansion(self) -> str:
        sizes = [self.n() if size == 1 else -1 for size in self._shape]
        return str([2, *sizes] if not sizes or self._chooser.chance(0.6) else sizes)

    def repeats(self) -> list[int]:
        return [self._chooser.pick((1, 2, 1)) for _ in range(len(self._shape) + self._chooser.below(2) or 1)]

    def window(self) -> str:
        """Sizes and strides that stay within the memory between the first and last elements of x."""
        tensor = self._x.value
        require(tensor.numel() and not any(map(self._program.policy.varies, self._shape)))
        reach = sum((size - 1) * stride for size, stride in zip(self._shape, tensor.stride(), strict=True))
        sizes = [self._chooser.pick((2, 1, 3)) for _ in range(self._chooser.between(1, 2))]
        strides = [self._chooser.pick((1, 2, 0, *tensor.stride())) for _ in sizes]
        require(sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)) <= reach)
        return f"{sizes}, {strides}"

    # Dimensions

    def dim(self) -> int:
        rank = max(len(self._shape), 1)
        return self._chooser.below(rank) - (rank if self._chooser.chance(0.4) else 0)

    def dims(self) -> str:
        rank = len(self._shape)
        if rank > 1 and self._chooser.chance(0.3):
            return str(self._chooser.shuffled(range(rank))[: self._chooser.between(2, rank)])
        return f"[{self._fill('dim')}]"

    def permutation(self) -> list[int]:
        return self._chooser.shuffled(reversed(range(len(self._shape))))

    # Indices, all along `$dim`

    def _extent(self) -> int:
        extent = self._least(self._shape[self._number("dim")]) if self._shape else 1
        require(extent)
        return extent

    def k(self) -> int:
        return self._chooser.between(1, self._extent())

    def at(self) -> int:
        return self._chooser.below(self._extent()) - self._chooser.pick((0, self._extent()))

    def _indices(self, limit: int, shape: Shape, low: int = 0) -> str:
        require(limit > low)
        source = f"torch.randint({low}, {limit}, {shape})"
        if 0 < math.prod(shape) <= _MAX_LISTED:
            drawn = [self._chooser.between(low, limit - 1) for _ in range(math.prod(shape))]
            source = f"torch.tensor({recipes.nest(drawn, shape)})"
        return operands.constant(self._scope, "index", source)

    def index(self) -> str:
        """`$k` positions, which may repeat."""
        return self._indices(self._extent(), (self._number("k"),))

    def one_index(self) -> str:
        # An index with no dimensions is read as a number, which export refuses.
        shapes = ((1,), (1, 1)) if self._program.has_tag("static") else ((1,), (), (1, 1))
        return self._indices(self._extent(), self._chooser.pick(shapes))

    def distinct(self) -> str:
        drawn = self._chooser.shuffled(range(self._extent()))[: self._number("k")]
        return operands.constant(self._scope, "index", f"torch.tensor({drawn})")

    def _along(self, size: int) -> Shape:
        shape = list(self._shape)
        shape[self._number("dim")] = size
        return tuple(shape)

    def positions(self) -> str:
        return self._indices(self._extent(), tuple(map(self._least, self._along(self._number("k")))))

    def one_position(self) -> str:
        return self._indices(self._extent(), tuple(map(self._least, self._along(1))))

    def slices(self) -> str:
        """As many slices of x as `$index` has positions."""
        return self._new(self._along(self._number("k")), self._dtype)

    def rows(self) -> str:
        return self._indices(self._least(self._shape[0]), (self._chooser.between(1, 3),))

    def labels(self) -> str:
        return self._indices(self.L(), (self.N(),))

    def classes(self) -> str:
        """x, as class numbers below `$count`."""
        return self.expand("$x % $count" if self._dtype == torch.int64 else "$x.long() % $count")

    def literal(self, values: str) -> str:
        return operands.constant(self._scope, "index", f"torch.tensor({values})")

    def ints(self, text: str) -> str:
        low, limit, *shape = self._sizes(text)
        return self._indices(limit, tuple(shape), low)
