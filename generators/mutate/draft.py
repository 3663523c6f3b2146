"""A case's syntax tree while it is being changed, and the eager run that says whether a change is valid."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Reject, require
from torchtrip.oracles.eager import case, ill_formed, trees

T = TypeVar("T")
# A reduction over this many elements is past every threshold that a CPU has, and still quick.
MOST_ELEMENTS = 150_000


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def statement(text: str) -> ast.stmt:
    return ast.parse(text).body[0]


def _named(body: list[ast.stmt], kind: type[T], *names: str) -> T:
    found = [node for node in body if isinstance(node, kind) and getattr(node, "name", "") in names]
    require(found)
    return found[-1]


def places(root: ast.AST) -> Iterator[tuple[ast.expr, Callable[[ast.expr], None]]]:
    """Each expression below `root`, and what puts another in its place."""
    for parent in ast.walk(root):
        for name, value in ast.iter_fields(parent):
            if isinstance(value, ast.expr):
                yield value, functools.partial(setattr, parent, name)
            elif isinstance(value, list):
                found = ((at, item) for at, item in enumerate(value) if isinstance(item, ast.expr))
                yield from ((item, functools.partial(value.__setitem__, at)) for at, item in found)


def reads(root: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(root) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


class Draft:
    def __init__(self, source: str, chooser: Chooser) -> None:
        self.tree, self.chooser = ast.parse(source), chooser

    def pick(self, items: list[T]) -> T:
        require(items)
        return self.chooser.pick(items)

    @property
    def source(self) -> str:
        return ast.unparse(ast.fix_missing_locations(self.tree)) + "\n"

    @property
    def model(self) -> ast.ClassDef:
        return _named(self.tree.body, ast.ClassDef, "Model")

    @property
    def forward(self) -> ast.FunctionDef:
        return _named(self.model.body, ast.FunctionDef, "forward")

    @property
    def calls(self) -> list[ast.expr]:
        """Each is a pair of a tuple and a dict. `get_inputs` becomes `get_calls`."""
        function = _named(self.tree.body, ast.FunctionDef, "get_calls", "get_inputs")
        if not (isinstance(last := function.body[-1], ast.Return) and isinstance(last.value, ast.List)):
            raise Reject
        if function.name == "get_inputs":
            arguments = "".join(f"{ast.unparse(item)}, " for item in last.value.elts)
            function.name, last.value.elts = "get_calls", [expression(f"(({arguments}), {{}})")]
        return last.value.elts

    def fresh_name(self) -> str:
        taken = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        return next(name for number in range(1, len(taken) + 2) if (name := f"t{number}") not in taken)

    def also_return(self, name: str) -> None:
        if not (isinstance(last := self.forward.body[-1], ast.Return) and last.value):
            raise Reject
        results = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
        require(name not in map(ast.unparse, results))
        last.value = ast.Tuple([*results, expression(name)], ast.Load())

    def set_flag(self, name: str, value: bool) -> None:
        body = [line for line in self.tree.body if not ast.unparse(line).startswith(f"{name} = ")]
        imports = [at for at, line in enumerate(body) if isinstance(line, ast.Import | ast.ImportFrom)]
        if value:
            body.insert(max(imports, default=-1) + 1, statement(f"{name} = True"))
        self.tree.body = body

    def tensors_before(self, position: int) -> dict[str, torch.Tensor]:
        """The variables of forward that hold a tensor before this statement, in the first call."""
        cut = copy.copy(self)
        cut.tree = copy.deepcopy(self.tree)
        cut.forward.body[position:] = [statement("return locals()")]
        found = next(cut.results())
        require(isinstance(found, dict))
        return {name: value for name, value in found.items() if isinstance(value, torch.Tensor)}

    def inputs(self) -> list[case.Call]:
        return self._guarded(case.build_calls, self._names())

    def weights(self) -> list[torch.Tensor]:
        return list(trees.tensors(self._guarded(case.build_model, self._names()).state_dict()))

    def results(self) -> Iterator[Any]:
        """Of each call in turn. Raises Reject where eager fails."""
        names = self._names()
        model = self._guarded(case.build_model, names).train(bool(names.get("TRAINING")))
        for index, call in enumerate(self._guarded(case.build_calls, names)):
            require(all(tensor.numel() <= MOST_ELEMENTS for tensor in trees.tensors(call.args)))
            with torch.set_grad_enabled(not names.get("NO_GRAD")):
                self._guarded(names.get("before_call", lambda *_: None), model, index)
                result = self._guarded(model, *call.args, **call.kwargs)
            require(all(tensor.numel() <= MOST_ELEMENTS for tensor in trees.tensors(result)))
            yield result

    def nans(self) -> int:
        """Runs every call, and counts the first one's results with a NaN, which hides what it came from."""
        first, *_ = self.results()
        dense = (tensor for tensor in trees.tensors(first) if tensor.layout == torch.strided)
        return sum(self._guarded(lambda x: bool(x.isnan().any()), tensor) for tensor in dense)

    def is_ill_formed(self) -> bool:
        return ill_formed.is_in(self.source, lambda: list(self.results()))

    def _names(self) -> dict[str, Any]:
        sandbox.execute(self.source, names := sandbox.new_globals())
        return names

    @staticmethod
    def _guarded(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise Reject from error
