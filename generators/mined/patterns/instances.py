"""Draws a valid program that looks like what a rewrite searches for."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.mined.patterns import arguments
from torchtrip.generators.mined.patterns.sketch import Ref, Sketch, Step, Tensor, evaluate, schemas, spelled
from torchtrip.oracles.types.rewrite import Each, Hole, Node, Rewrite

# How often a call gets new operands, and for each of those new arguments. A try takes about 0.1 ms.
_OPERAND_TRIES, _ARGUMENT_TRIES, _MOST_TRIES = 4, 25, 1500
_RANKS = (3, 2, 4)
_RANK_BY_ENDING = {"2d": 4, "convolution": 4, "attention": 4, "bmm": 3, "mm": 2}
_IMPLIED = (
    *("device", "layout", "pin_memory", "memory_format", "generator"),
    *("_stacklevel", "inplace", "non_blocking", "copy", "implicit"),
)
# Dropout that is in the graph and drops nothing, so that results can still be compared.
_NO_DROPOUT = 1e-12
_OMITTED = object()


def draw(rewrite: Rewrite, chooser: Chooser, is_extreme: bool = False) -> Sketch:
    """Raises Reject if it finds none."""
    builder = _Builder(rewrite, chooser, is_extreme)
    outputs = builder.record() if rewrite.function else [builder.fill(each) for each in rewrite.outputs]
    return builder.finish(outputs)


def can_draw(tree: Any) -> bool:
    """Not with a private kernel, which may crash on arguments that its callers never give."""
    if isinstance(tree, Node):
        name = tree.function.split(".")[1] if tree.function.startswith("aten.") else ""
        is_public = not name.startswith(("_", "mkldnn")) and not tree.function.startswith("onednn.")
        is_known = tree.function == "getitem" or any(schemas(tree.function))
        return is_public and is_known and can_draw([*tree.args, *tree.kwargs.values()])
    if isinstance(tree, list | tuple):
        return all(map(can_draw, tree))
    return can_draw(tree.item) if isinstance(tree, Each) else True


def kind_of(parameter: Any) -> str:
    return str(parameter.real_type).replace("SymInt", "int").removeprefix("Optional[").replace("]]", "]")


class _Builder:
    def __init__(self, rewrite: Rewrite, chooser: Chooser, is_extreme: bool) -> None:
        self.rewrite, self.chooser, self.is_extreme, self.tries = rewrite, chooser, is_extreme, 0
        self.rank = chooser.pick(_RANKS)
        floats = [each for each in rewrite.dtypes if each in arguments.FLOATS]
        self.dtype = chooser.pick(floats) if floats and chooser.chance(0.7) else torch.float32
        self.parts: dict[str, Tensor | Step] = {}
        self.values: dict[str, Any] = {}
        # What each node and each named hole has become, and the last argument of each name.
        self.bound: dict[Any, Any] = {}

    def add(self, part: Tensor | Step) -> Ref:
        name = f"{'x' if isinstance(part, Tensor) else 'y'}{len(self.parts)}"
        self.values[name] = evaluate(part, self.values)
        self.parts[name] = part
        return Ref(name)

    def retry(self, tries: int, build: Callable[[], Any]) -> Any:
        for _ in range(tries):
            self.tries += 1
            require(self.tries < _MOST_TRIES)
            before = dict(self.parts), dict(self.values), dict(self.bound)
            with contextlib.suppress(Reject):
                return build()
            self.parts, self.values, self.bound = before
        raise Reject

    def finish(self, outputs: list[Any]) -> Sketch:
        names = [each.name for each in self.flattened(outputs)]
        tensors = {name: each for name, each in self.parts.items() if isinstance(each, Tensor)}
        if tensors:
            data = max(tensors, key=lambda n: (tensors[n].dtype.is_floating_point, len(tensors[n].shape)))
            for name in tensors:
                is_constant = name != data and tensors[name].is_constant and self.chooser.chance(0.95)
                tensors[name] = dataclasses.replace(tensors[name], is_constant=is_constant)
        steps = {name: each for name, each in self.parts.items() if isinstance(each, Step)}
        sketch = Sketch(tensors, steps, tuple(names)).pruned()
        sketch.run()
        return sketch

    def flattened(self, output: Any) -> Iterator[Ref]:
        if isinstance(output, list | tuple):
            for each in output:
                yield from self.flattened(each)
        elif isinstance(parts := self.values[output.name], list | tuple):
            yield from (self.add(Step("getitem", (output, at))) for at in range(len(parts)))
        else:
            yield output

    def record(self) -> list[Any]:
        """Runs the rewrite's function on tensors like its examples, and notes the calls that it makes."""
        assert self.rewrite.function
        small, sizes = iter(self.chooser.shuffled((*arguments.SIZES, 7, 8))), {1: 1}
        given: dict[str, Any] = {}
        for name, example in self.rewrite.examples.items():
            if isinstance(example, torch.Tensor) and example.dim():
                shape = tuple(
                    sizes.get(size) or sizes.setdefault(size, next(small)) for size in example.shape
                )
                tensor = Tensor(shape, example.dtype, is_transposed=not example.is_contiguous())
                tensor = dataclasses.replace(
                    tensor, requires_grad=self.rewrite.gradients and example.requires_grad
                )
                given[name] = self.values[self.add(tensor).name]
            else:
                given[name] = _NO_DROPOUT if "dropout" in name else abs(self.chooser.pick(arguments.REALS))
        refs = {id(value): Ref(name) for name, value in self.values.items()}
        builder = self

        class Recorder(torch.overrides.TorchFunctionMode):
            def __torch_function__(
                self, function: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                result = function(*args, **(kwargs or {}))
                if isinstance(result, torch.Tensor):
                    called = torch.overrides.resolve_name(function).replace("__", "")
                    called = f"torch.ops.{called}" if called.startswith("aten.") else spelled(called)
                    kept = {key: value for key, value in (kwargs or {}).items() if key not in _IMPLIED}
                    step = Step(called, args, kept).map(lambda x: refs[id(x)] if torch.is_tensor(x) else x)
                    # A traced pattern takes any number in place of its own.
                    holes = frozenset(at for at, each in enumerate(args) if isinstance(each, float))
                    refs[id(result)] = builder.add(dataclasses.replace(step, holes=holes))
                    # Its id must stay its own.
                    builder.values[refs[id(result)].name] = result
                return result

        try:
            with Recorder():
                result = self.rewrite.function(**given)
        except RuntimeError as error:
            raise Reject from error
        return [refs[id(each)] for each in (result if isinstance(result, tuple) else [result])]

    def fill(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return list(map(self.fill, tree))
        if isinstance(tree, Each):
            return self.retry(_OPERAND_TRIES, lambda: self.repeated(tree.item))
        if not isinstance(tree, Node):
            return tree
        if tree not in self.bound:
            ref = self.retry(_OPERAND_TRIES, lambda: self.call(tree))
            self.bound[tree] = ref
        return self.bound[tree]

    def repeated(self, item: Node) -> list[Ref]:
        """One item for each part of a split or row of a tensor, or else a few with tensors of their own."""
        before = len(self.parts)
        first, count = self.fill(item), self.chooser.between(2, 3)
        made = list(self.parts.items())[before:]
        picks = [
            at
            for at, (_, x) in enumerate(made)
            if isinstance(x, Step) and x.operator in ("getitem", "select")
        ]
        if picks:
            made = made[picks[-1] :]
            assert isinstance(made[0][1], Step)
            whole, *dim, _ = made[0][1].args
            count = self.values[whole.name].size(dim[0]) if dim else len(self.values[whole.name])
        require(2 <= count <= max(arguments.SIZES))
        items = []
        for index in range(count):
            copies: dict[Any, Ref] = {}
            for name, part in made:
                if isinstance(part, Step):
                    part = part.map(lambda x, copies=copies: copies.get(x, x))  # type: ignore[misc]
                    if picks and not copies:
                        part = Step(part.function, (*part.args[:-1], index))
                copies[Ref(name)] = self.add(part)
            items.append(copies[first])
        return items

    def call(self, node: Node) -> Ref:
        args = node.args
        sources = [Node(f"aten.{name}", (Hole(),), is_open=True) for name in self.rewrite.operators]
        if node.is_open and not args and sources and self.is_extreme:
            # Its handler looks further back than its pattern does.
            args = (self.chooser.pick(sources),)
            require(can_draw(args))
        given = {key: self.fill(value) for key, value in (*enumerate(args), *node.kwargs.items())}
        if node.function == "getitem":
            is_tensor = torch.is_tensor(self.values[given[0].name])
            return given[0] if is_tensor else self.add(Step("getitem", (given[0], 0)))
        return self.retry(_ARGUMENT_TRIES, lambda: self.complete(node, given))  # type: ignore[no-any-return]

    def complete(self, node: Node, given: dict[Any, Any]) -> Ref:
        """Draws the arguments that the pattern leaves open."""
        fitting = [each.arguments for each in schemas(node.function) if len(each.arguments) >= len(node.args)]
        require(fitting)
        schema = fitting[0] if self.chooser.chance(0.5) else self.chooser.pick(fitting)
        function = spelled(node.function)
        slots = {}
        for at, parameter in enumerate(schema):
            key = at if at in given else parameter.name
            if parameter.name not in _IMPLIED and (key in given or node.is_open):
                is_positional = key not in given and not (
                    parameter.kwarg_only or parameter.has_default_value()
                )
                slots[at if is_positional else key] = parameter
        chosen = {key: given.get(key, Hole()) for key in slots}
        operator = Step(function, ()).operator

        def order(key: Any) -> tuple[bool, bool, bool]:
            # A bias or a scale has to fit the other tensors, and sizes the dimension.
            name, hole = slots[key].name, given.get(key)
            follows = hole == Hole("other") or (operator.endswith("addmm") and key == 0)
            return "Tensor" not in kind_of(slots[key]), follows, name != "dim"

        for key in sorted(slots, key=order):
            if isinstance(hole := chosen[key], Hole):
                if not (hole.name and hole in self.bound):
                    dim = next((chosen[k] for k in slots if slots[k].name == "dim"), 0)
                    operands = [chosen[k] for k in sorted(slots, key=order)]
                    context = self.context(
                        operator, slots[key].name, operands, dim if type(dim) is int else 0
                    )
                    self.bound[hole] = self.argument(slots[key], isinstance(key, str), context, function)
                chosen[key] = self.bound[hole]
        args = tuple(value for key, value in chosen.items() if isinstance(key, int))
        require(_OMITTED not in args)
        kwargs = {
            key: value for key, value in chosen.items() if isinstance(key, str) and value is not _OMITTED
        }
        if inspect.isfunction(python := getattr(torch.nn.functional, function.removeprefix("F."), None)):
            # It has the operator's parameters in an order of its own.
            named = {slots[key].name: value for key, value in chosen.items()}
            args, kwargs = (
                (),
                {key: named[key] for key in inspect.signature(python).parameters if key in named},
            )
        holes = frozenset(key for key in slots if isinstance(given.get(key, Hole()), Hole))
        return self.add(Step(function, args, kwargs, holes))

    def context(self, operator: str, name: str, operands: list[Any], dim: int) -> arguments.Context:
        shapes = {key: tuple(x.shape) for key, x in self.values.items() if torch.is_tensor(x)}
        own = [shapes[key] for key in Step("", tuple(operands)).refs() if key in shapes]
        dtypes = [torch.uint8] if "quantize" in operator else [self.dtype]
        if operator == "to":
            dtypes += [each for each in self.rewrite.dtypes if each.is_floating_point] or [*arguments.FLOATS]
        return arguments.Context(
            operator,
            own,
            list(shapes.values()),
            dim,
            self.bound.get(name),
            dtypes,
            self.is_extreme,
            self.rewrite.threshold,
        )

    def argument(self, parameter: Any, may_omit: bool, context: arguments.Context, function: str) -> Any:
        name, kind = parameter.name, kind_of(parameter).rstrip("]") + "]" * ("List" in kind_of(parameter))
        is_optional = may_omit and parameter.has_default_value() and name != "dim"
        # A rewrite has the most to do with a bias, so it is a neighbour that lacks one.
        is_kept = kind == "Tensor" and not self.is_extreme
        if is_optional and not is_kept and self.chooser.chance(0.8 if parameter.kwarg_only else 0.3):
            return _OMITTED
        if kind == "List[Tensor]":
            first = self.tensor(name, context)
            shape = list(self.values[first.name].shape)
            require(shape)
            if context.operator != "stack":
                self.bound["dim"] = dim = min(self.chooser.pick((1, 1, 0)), len(shape) - 1)
                shape[dim] = self.chooser.pick(arguments.SIZES)
            return [first, self.add(Tensor(tuple(shape), self.dtype))]
        if kind == "Tensor":
            if name == "other" and context.operands and self.chooser.chance(0.15):
                return self.chooser.pick(arguments.REALS)
            return self.tensor(name, context)
        self.bound[name] = arguments.draw(self.chooser, name, kind, context)
        return self.bound[name]

    def tensor(self, name: str, context: arguments.Context) -> Ref:
        chooser, dtype = self.chooser, self.dtype
        if context.operands:
            shape = arguments.operand_shape(chooser, name, context)
        else:
            rank = self.rank if chooser.chance(0.7) else chooser.pick(_RANKS)
            needed = [n for end, n in _RANK_BY_ENDING.items() if context.operator.endswith(end)]
            shape = arguments.new_shape(chooser, needed[0] if needed else rank, context)
        values = "positive" if name.endswith("var") or "sqrt" in context.operator else "any"
        integers = [each for each in self.rewrite.dtypes if not each.is_floating_point]
        if name == "index":
            dtype, values = torch.int64, "positive"
        elif context.operator.startswith("dequantize"):
            dtype = torch.uint8
        elif context.operator in ("to", "permute") and integers and chooser.chance(0.8):
            dtype = chooser.pick(integers)
        elif context.operator == "to" and not self.rewrite.dtypes and chooser.chance(0.5):
            dtype = chooser.pick((torch.float16, torch.int32))
        elif name == "bias" and self.is_extreme:
            values = "zeros"
        is_residual = name in ("self", "other") and shape in context.operands and chooser.chance(0.8)
        ref = self.add(Tensor(shape, dtype, values, is_constant=self.rewrite.constants and not is_residual))
        # Some rewrites take only an operand that the graph computes, since they may write to it.
        return self.add(Step(".sin", (ref,))) if is_residual and chooser.chance(0.5) else ref
