"""A short program of calls in a row, as data that can be run, varied and written."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue import aten_call
from torchtrip.oracles.eager import ill_formed

_FLOATS = {
    "any": "torch.randn({shape}{dtype})",
    "positive": "torch.rand({shape}{dtype}) + 0.5",
    "negative": "-0.5 - torch.rand({shape}{dtype})",
    # Zeros, ties, the edges of steps, and masks that hold more than 0 and 1.
    "halves": "torch.randint(-4, 5, {shape}{dtype}) / 2",
    "large": "torch.randn({shape}{dtype}) * 8",
    "zeros": "torch.zeros({shape}{dtype})",
}
LATER_VALUES = ("halves", "negative", "large")
_MOST_ELEMENTS = 50_000


@dataclass(frozen=True)
class Ref:
    name: str


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    # A key of _FLOATS. Integers are of any sign, or else 0 and 1, which are valid indices.
    values: str = "any"
    is_constant: bool = False
    is_transposed: bool = False
    requires_grad: bool = False

    def source(self) -> str:
        is_transposed = self.is_transposed and len(self.shape) > 1
        shape = (*self.shape[1::-1], *self.shape[2:]) if is_transposed else self.shape
        dtype = "" if self.dtype in (torch.float32, torch.int64) else f", dtype={self.dtype}"
        if self.dtype is torch.bool:
            text = f"torch.rand({shape}) > 0.3"
        elif self.dtype.is_floating_point:
            text = _FLOATS[self.values].format(shape=shape, dtype=dtype)
        else:
            low, high = (-9 * self.dtype.is_signed, 10) if self.values in ("any", *LATER_VALUES) else (0, 2)
            text = f"torch.randint({low}, {high}, {shape}{dtype})"
        suffix = ".transpose(0, 1)" if is_transposed else ""
        if self.requires_grad and self.dtype.is_floating_point and not self.is_constant:
            suffix += ".requires_grad_()"
        is_call = text.startswith("torch.") and text.endswith(")")
        return text + suffix if is_call or not suffix else f"({text}){suffix}"


@dataclass(frozen=True)
class Step:
    # As it is written, or ".name" for a method of the first argument, or "getitem".
    function: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # The positions and keywords that the pattern leaves open. A rewrite's conditions are about these.
    holes: frozenset[int | str] = frozenset()

    @property
    def operator(self) -> str:
        return self.function.split(".")[3 if self.function.startswith("torch.ops.") else -1]

    @property
    def is_random(self) -> bool:
        return self.operator.startswith("rand") or bool(self.operator == "dropout" and self.kwargs.get("p"))

    def map(self, change: Callable[[Any], Any]) -> Step:
        """With every argument changed, and in a list every item."""

        def each(value: Any) -> Any:
            return list(map(each, value)) if isinstance(value, list | tuple) else change(value)

        kwargs = {key: each(value) for key, value in self.kwargs.items()}
        return dataclasses.replace(self, args=tuple(each(self.args)), kwargs=kwargs)

    def refs(self) -> list[str]:
        found: list[Any] = []
        self.map(found.append)
        return [each.name for each in found if isinstance(each, Ref)]

    def source(self, name: Callable[[str], str] = str) -> str:
        args = [_literal(each, name) for each in self.args]
        if self.function == "getitem":
            return f"{args[0]}[{args[1]}]"
        receiver = args.pop(0) if self.function.startswith(".") else ""
        args += (f"{key}={_literal(value, name)}" for key, value in self.kwargs.items())
        return f"{receiver}{self.function}({', '.join(args)})"


def _literal(value: Any, name: Callable[[str], str]) -> str:
    if isinstance(value, Ref):
        return name(value.name)
    if isinstance(value, list | tuple):
        return f"[{', '.join(_literal(each, name) for each in value)}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


@dataclass(frozen=True)
class Sketch:
    tensors: Mapping[str, Tensor]
    steps: Mapping[str, Step]
    outputs: tuple[str, ...]

    def with_step(self, name: str, step: Step) -> Sketch:
        return dataclasses.replace(self, steps={**self.steps, name: step})

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> Sketch:
        return dataclasses.replace(self, tensors={**self.tensors, **tensors})

    def pruned(self) -> Sketch:
        """Without what no output needs."""
        used = set(self.outputs)
        for name in reversed(list(self.steps)):
            used.update(self.steps[name].refs() if name in used else ())
        tensors = {name: each for name, each in self.tensors.items() if name in used}
        return Sketch(
            tensors, {name: each for name, each in self.steps.items() if name in used}, self.outputs
        )

    def run(self) -> dict[str, Any]:
        """Every value, by name. Raises Reject unless there is an input, and the outputs are finite."""
        require(not all(each.is_constant for each in self.tensors.values()) or not self.tensors)
        values: dict[str, Any] = {}
        parts: dict[str, Tensor | Step] = {**self.tensors, **self.steps}
        for name, part in parts.items():
            values[name] = evaluate(part, values)
        outputs = [values[name] for name in self.outputs]
        require(all(isinstance(each, torch.Tensor) and each.isfinite().all() for each in outputs))
        return values


def evaluate(what: Tensor | Step, values: Mapping[str, Any]) -> Any:
    if isinstance(what, Tensor):
        require(math.prod(what.shape) <= _MOST_ELEMENTS)
    with aten_call.Recorder() as recorder:
        value = sandbox.evaluate(what.source(), {**sandbox.new_globals(), **values})
    require(not ill_formed.is_among(recorder.calls))
    for each in value if isinstance(value, list | tuple) else [value]:
        require(isinstance(each, torch.Tensor) and 0 < each.numel() <= _MOST_ELEMENTS)
    return value


def is_valid(sketch: Sketch) -> bool:
    try:
        sketch.run()
    except Reject:
        return False
    return True


def schemas(function: str) -> Iterator[Any]:
    """Those of the overloads that compute a new result, with the one that is named if there is one."""
    namespace, name, *overload = (*function.removeprefix("torch.ops.").split("."),)
    if namespace in ("", "torch", "F"):
        namespace, name, overload = "aten", function.rpartition(".")[2], []
    packet: Any = getattr(getattr(torch.ops, namespace), name, None)
    for each in overload or (packet.overloads() if hasattr(packet, "overloads") else ()):
        operator = getattr(packet, each)
        is_plain = not operator._schema.is_mutable and "name" not in each.lower()
        if is_plain and torch._C._dispatch_has_kernel(operator.name()):
            yield operator._schema


def spelled(function: str) -> str:
    """An operator as a person would call it."""
    namespace, name, *_ = *function.split("."), ""
    if namespace in ("", "torch", "getitem"):
        return function.replace("torch.nn.functional.", "F.").replace("torch.Tensor.", ".")
    if namespace == "aten":
        for prefix, owner in (("torch.", torch), (".", torch.Tensor), ("F.", torch.nn.functional)):
            if inspect.isbuiltin(found := getattr(owner, name, None)) or inspect.ismethoddescriptor(found):
                return prefix + name
    return f"torch.ops.{namespace}.{name}"
