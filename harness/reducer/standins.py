"""Expressions that stand in for computed values: constants, and new inputs that hold what was recorded."""

from __future__ import annotations

import ast
import cmath
import dataclasses
from collections.abc import Callable, Sequence

from torchtrip.harness import needs
from torchtrip.harness.reducer import layout, liveness, trees
from torchtrip.harness.reducer.program import Program, Value
from torchtrip.oracles.types.tensor_value import TensorValue

# Random normal numbers stay below this, so a tensor that does not is not like them.
_ORDINARY = 100
_NEED_GRADIENTS = frozenset(
    {needs.REQUIRES_GRAD, needs.AUTOGRAD_FUNCTION, needs.BACKWARD_HOOK, needs.CHECKPOINT}
)
_SCALARS = ("int", "float", "bool")


def is_ordinary(tensor: TensorValue) -> bool:
    """Whether random numbers are likely to do as well: no zero, tie, NaN or huge value."""
    values = tensor.values or ()
    plain = all(cmath.isfinite(value) and 0 < abs(value) < _ORDINARY for value in values)
    return tensor.inexact and plain and len(set(values)) == len(values)


def respelled(source: str, spell: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """The recorded source of a container, with `spell` applied to each tensor in it."""

    def visit(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.List | ast.Tuple):
            return trees.changed(node, elts=list(map(visit, node.elts)))
        if isinstance(node, ast.Dict):
            return trees.changed(node, values=list(map(visit, node.values)))
        return spell(node) if isinstance(node, ast.Call) and "torch" in trees.identifiers(node) else node

    return visit(trees.expression(source))


class StandIns:
    """Collects the inputs that one candidate adds to `Model.forward`."""

    def __init__(self, program: Program, exact: bool = False, negated_nans: bool = False) -> None:
        self._program, self._negated_nans = program, negated_nans
        self._exact = exact or program.exact
        self._added: dict[str, tuple[str | None, list[ast.expr]]] = {}
        self._inside = set(trees.walk(program.forward)) if program.forward and program.calls else set()
        self._taken = trees.identifiers(program.forward) if program.forward else set()

    def moved_into_forward(self, node: ast.expr) -> None:
        """The candidate has `node` in `Model.forward`, wherever it stood before."""
        self._inside |= set(trees.walk(node))

    def of(self, node: ast.expr, scalar_input: bool = False) -> ast.expr | None:
        """What can replace `node`. Outside `Model.forward` a tensor is written in place."""
        values = self._values(node)
        if not values:
            return None
        first, passable = values[0], node in self._inside
        texts = [self._text(value, passable) for value in values]
        if first.kind in ("module", "other") or not all(texts) or "torch.nn." in texts[0]:
            return None
        if first.is_constant:
            if passable and first.kind in _SCALARS and (scalar_input or len(set(texts)) > 1):
                return self._add(list(map(trees.expression, texts)), first.kind)
            return None if scalar_input else trees.expression(texts[0])
        if not passable:
            return trees.expression(texts[0])
        if first.tensor:
            return self._add(list(map(trees.expression, texts)))
        return self._container(texts)

    def _values(self, node: ast.expr) -> list[Value]:
        first = self._program.value(node)
        count = len(self._program.calls or [None])
        return [self._program.value(node, call) or first for call in range(count)] if first else []

    def _text(self, value: Value, passable: bool) -> str:
        tensor = value.tensor
        if tensor is None:
            return value.text or ""
        if self._negated_nans and tensor.values:
            negated = (-number if cmath.isnan(number) else number for number in tensor.values)
            tensor = dataclasses.replace(tensor, values=tuple(negated))
        if not passable:
            # Random numbers drawn during a call would leave the program with no one right answer.
            if tensor.values is None or (not self._exact and is_ordinary(tensor)):
                return tensor.filled(1)
            return dataclasses.replace(tensor, requires_grad=False, strides=None).source()
        # An activation requires grad because weights do, which is seldom what the failure needs.
        grad = tensor.requires_grad and not _NEED_GRADIENTS.isdisjoint(self._program.needs)
        values = None if not self._exact and is_ordinary(tensor) else tensor.values
        return dataclasses.replace(tensor, requires_grad=grad, values=values).source()

    def _container(self, texts: Sequence[str]) -> ast.expr | None:
        rows: list[list[ast.expr]] = []

        def collect(tensor: ast.expr) -> ast.expr:
            rows[-1].append(tensor)
            return tensor

        for text in texts:
            rows.append([])
            respelled(text, collect)
        if len(set(map(len, rows))) > 1:
            return None
        columns = iter(zip(*rows, strict=True))
        return respelled(texts[0], lambda _: self._add(list(next(columns))))

    def _add(self, values: list[ast.expr], annotation: str | None = None) -> ast.expr:
        name = trees.fresh("n" if annotation else "y", self._taken)
        self._added[name] = (annotation, values)
        return trees.name(name)

    def rename(self, old: str, new: str) -> bool:
        """Gives an added input the name of the variable that it replaces."""
        if old not in self._added or new in self._added:
            return False
        self._added[new] = self._added.pop(old)
        return True

    def apply(self, tree: ast.Module) -> ast.Module:
        """Adds the inputs that `tree` reads. One that has an old input's name replaces it."""
        forward = layout.forward(tree)
        if forward is None or not self._added or layout.calls(tree) is None:
            return tree
        tree = liveness.without_inputs(tree, self._added)
        forward, calls = layout.forward(tree), layout.calls(tree)
        assert forward is not None and calls is not None
        used = trees.identifiers(forward)
        added = {name: entry for name, entry in self._added.items() if name in used}
        new = [ast.arg(name, trees.name(kind) if kind else None) for name, (kind, _) in added.items()]
        # As late as can be, so that the random inputs before them keep their values.
        required = len(forward.args.args) - 1 - len(forward.args.defaults)
        place = max(0, min(required, *(len(call.args) for call in calls)))
        old = forward.args.args
        parameters = trees.changed(forward.args, args=[*old[: place + 1], *new, *old[place + 1 :]])
        longer = []
        for index, call in enumerate(calls):
            passed = {name: values[index] for name, (_, values) in added.items()}
            if call.kwargs and not call.args:
                longer.append(layout.Call((), (*call.kwargs, *passed.items())))
            else:
                args = (*call.args[:place], *passed.values(), *call.args[place:])
                longer.append(layout.Call(args, call.kwargs))
        return layout.with_calls(trees.edit(tree, {forward.args: parameters}), longer)
