"""One version of the case under reduction: its tree, and what its expressions held when it ran."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import features, layout, liveness, measure, printing, trees
from torchtrip.oracles.types import records
from torchtrip.oracles.types.tensor_value import TensorValue

Recorder = Callable[[dict[str, Any]], dict[str, Any] | None]


@dataclass(frozen=True)
class Value:
    """What an expression gave the first time it ran."""

    # "tensor", "module", "container" (of tensors or modules), "other", or the type of a constant.
    kind: str
    # Equal for two expressions that gave the very same object.
    identity: int
    # Whether it ran again and may have given something else.
    varies: bool
    text: str | None
    tensor: TensorValue | None

    @property
    def is_constant(self) -> bool:
        return self.kind not in ("tensor", "module", "container", "other")


class Program:
    """With `exact`, the failure needs its very numbers, so no edit may shift the random stream."""

    def __init__(self, source: str, recorder: Recorder, exact: bool = False) -> None:
        self.source = source
        self.tree = trees.parse(source)
        self.exact = exact
        self._recorder = recorder

    def with_exact(self, exact: bool) -> Program:
        return self if exact == self.exact else Program(self.source, self._recorder, exact)

    def derive(self, tree: ast.Module) -> Program | None:
        """The program of an edited tree, less what the edit left unused. None if it is broken."""
        try:
            # Parsing it anew gives each edited node its context, and each shared node its own copy.
            sweep = liveness.Sweep(self.dead, spare_draws=self.exact)
            source = printing.show(sweep(trees.parse(ast.unparse(tree))))
        except (SyntaxError, RecursionError):
            return None
        return self.from_text(source)

    def from_text(self, source: str) -> Program | None:
        try:
            program = Program(source, self._recorder, self.exact)
            return program if program._missing <= self._missing else None
        except (SyntaxError, ValueError, RecursionError):
            return None

    def edit(self, edits: trees.Edits) -> ast.Module:
        return trees.edit(self.tree, edits)

    def edit_all_then_each(self, edits: trees.Edits) -> Iterator[ast.Module]:
        for chunk in trees.together_then_alone(list(edits)):
            yield self.edit({node: edits[node] for node in chunk})

    def count(self, need: Need) -> int:
        return sum(site.need == need for site in self.sites)

    def ask(self, question: str) -> dict[str, Any]:
        return self._recorder({"ask": question, "source": self.source}) or {}

    @cached_property
    def _missing(self) -> frozenset[str]:
        return layout.missing_names(self.source)

    @cached_property
    def dead(self) -> frozenset[str]:
        sweep = liveness.Sweep()
        sweep(self.tree)
        return frozenset(sweep.removed)

    @cached_property
    def weight(self) -> measure.Weight:
        return measure.weigh(self.tree, self.sites)

    @cached_property
    def sites(self) -> list[features.Site]:
        return features.sites(self.tree)

    @cached_property
    def forward(self) -> ast.FunctionDef | None:
        return layout.forward(self.tree)

    @cached_property
    def calls(self) -> list[layout.Call] | None:
        return layout.calls(self.tree)

    @cached_property
    def running(self) -> list[ast.FunctionDef]:
        return layout.running_functions(self.tree)

    @cached_property
    def setup(self) -> list[ast.AST]:
        """Every node that runs while the model and the inputs are built."""
        running = set(trees.walk(*self.running))
        return [node for node in trees.walk(self.tree) if node not in running]

    @cached_property
    def _eager_run(self) -> dict[str, Any]:
        return self.ask("runs")

    @property
    def runs(self) -> bool:
        return bool(self._eager_run.get("runs"))

    @property
    def is_ill_formed(self) -> bool:
        return bool(self._eager_run.get("is_ill_formed"))

    @cached_property
    def recording(self) -> dict[str, Any]:
        return self.ask("values")

    @cached_property
    def submodules(self) -> dict[str, Any]:
        return self.ask("submodules")

    @cached_property
    def needs(self) -> frozenset[Need]:
        return frozenset(site.need for site in self.sites)

    def value(self, node: ast.AST, call: int | None = None) -> Value | None:
        """What `node` held in the given call. By default, wherever it first ran."""
        fields = ("lineno", "col_offset", "end_lineno", "end_col_offset")
        if not isinstance(node, ast.expr):
            return None
        span = ":".join(str(getattr(node, field, "")) for field in fields)
        page = self.recording.get("values", {}).get(span, {})
        entry = next(iter(page.values()), None) if call is None else page.get(str(call))
        if entry is None:
            return None
        tensor = records.load(TensorValue, entry["tensor"]) if "tensor" in entry else None
        return Value(entry["kind"], entry["identity"], entry["varies"], entry.get("source"), tensor)

    def tensor(self, node: ast.AST) -> TensorValue | None:
        value = self.value(node)
        return value.tensor if value else None
