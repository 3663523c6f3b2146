"""Finds the keyword or the write that a path leaves out: without it, eager gives the path's wrong result."""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Iterator

from torchtrip.harness.identity.key import Key
from torchtrip.harness.reducer import layout, trees
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.quoting import Omission
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.oracles.types import records
from torchtrip.oracles.types.result import TAKEN
from torchtrip.oracles.types.verdicts import Kind, Verdict

_SILENT = (Kind.VALUE, Kind.SHAPE, Kind.DTYPE, Kind.STRUCTURE, Kind.STATE, Kind.MUTATION)
_WRITES = frozenset({"py:in-place", "py:buffer-rebind"})
# Each costs an eager run. A reduced case has far fewer.
_MOST = 8


def omission(executor: Executor, failure: Failure, key: Key) -> Omission | None:
    # What is left out is so for any values. For a few, many a formula gives the same.
    has_rare_values = "rare values" in key.how or not {"data:nan", "data:inf"}.isdisjoint(key.needs)
    if key.kind not in _SILENT or key.unreduced or (has_rare_values and _WRITES.isdisjoint(key.needs)):
        return None
    tree, mismatch = trees.parse(failure.case.source), records.dump(failure.mismatch)
    for node in itertools.islice(_optional_parts(tree), _MOST):
        without = trees.edit(tree, {node: None if isinstance(node, ast.keyword) else ast.Pass()})
        with contextlib.suppress(Lost, Raised):
            case = failure.with_source(ast.unparse(without))
            if executor.ask("gives_actual", case, failure.path, mismatch=mismatch):
                result = executor.judge(case, failure.path)
                # An agreement by chance, as of random numbers, is no pass.
                # A backend counts as idle only after equal results, as for a model of plain Python.
                return node if result.verdict is Verdict.PASS or result.counts.get(TAKEN) == 0 else None
    return None


def _optional_parts(tree: ast.Module) -> Iterator[Omission]:
    local = (owner for owner in trees.every(ast.ClassDef, tree) if owner not in tree.body)
    methods = (line for owner in local for line in owner.body if isinstance(line, ast.FunctionDef))
    running = [*methods, *layout.running_functions(tree), *filter(None, [layout.hook(tree)])]
    layers = [line.value for line in layout.attribute_assignments(layout.model_class(tree)).values()]
    built = (layer for layer in layers if trees.last_name(layer)[:1].isupper())
    calls = [*trees.every(ast.Call, *running), *(call for call in built if isinstance(call, ast.Call))]
    yield from (keyword for call in calls for keyword in call.keywords if keyword.arg)
    yield from filter(_only_writes, trees.every(ast.stmt, *running))


def _only_writes(line: ast.stmt) -> bool:
    if isinstance(line, ast.Assign | ast.Delete):
        return all(isinstance(target, ast.Subscript | ast.Attribute) for target in line.targets)
    return isinstance(line, ast.Expr | ast.AugAssign)
