"""Digs into a failure for its bug report: where it starts, the graphs, float64 and other backends."""

from __future__ import annotations

import ast
import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.triage.minimizing import Failure
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types import paths, records
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Rank, Verdict

_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript)


@dataclass(frozen=True)
class Explanation:
    first_divergence: str | None = None
    responsible_pass: str | None = None
    graph_before: str | None = None
    graph_after: str | None = None
    # Eager's value in float64 at the worst element.
    exact: float | None = None
    # The same case on the paths that do less, or other work, each with its verdict.
    ablation: tuple[tuple[str, Result], ...] = ()


def explain(runner: Runner, failure: Failure) -> Explanation:
    earlier = paths.prefixes(failure.path)[-2:-1]
    return Explanation(
        _first_divergence(runner, failure),
        responsible_pass(runner, failure),
        _graph(runner, failure, earlier[0]) if earlier else None,
        _graph(runner, failure, failure.path),
        _exact(runner, failure),
        tuple((path, runner.run(failure.case, path)) for path in _neighbours(runner, failure.path)),
    )


def _exact(runner: Runner, failure: Failure) -> float | None:
    path, mismatch = failure.path, records.dump(failure.mismatch)
    with contextlib.suppress(Lost, Raised):
        if text := runner.ask("in_float64", failure.case, path, path=path, mismatch=mismatch):
            return float(text)
    return None


def _neighbours(runner: Runner, path: str) -> list[str]:
    *earlier, _ = paths.prefixes(path)
    last = runner.interpreter.installation.resolve(path)[-1]
    swaps = ["+".join((*earlier[-1:], name)) for name in last.simpler]
    settings = (setting.split("=") for setting in last.plainer)
    dearer = [paths.Path(path).with_options({option: value}) for option, value in settings]
    plainer = paths.plainer(path, last)
    others = [
        *earlier,
        *swaps,
        *plainer,
        path,
        *dearer[len(plainer) + 1 :],
        *filter(None, [last.same_backend]),
    ]
    return [other for other in dict.fromkeys(others) if not runner.why_unavailable(other)]


def _graph(runner: Runner, failure: Failure, path: str) -> str | None:
    with contextlib.suppress(Lost, Raised):
        graph: str | None = runner.ask("graph", failure.case, path, path=path)
        return graph
    return None


def responsible_pass(runner: Runner, failure: Failure) -> str | None:
    """The first pass after which the failure shows."""
    path = failure.path
    for count, name in enumerate(runner.interpreter.ask_about("pass_names", path), 1):
        runner.refresh(path)
        try:
            result = records.load(
                Result, runner.ask("judge_passes", failure.case, path, path=path, count=count)
            )
        except Lost:
            return str(name) if failure.result.rank is Rank.CRASH else None
        except Raised:
            return None
        if result.kind and Symptom.of(result).effect[0] is failure.symptom.effect[0]:
            return str(name)
    return None


def _first_divergence(runner: Runner, failure: Failure) -> str | None:
    """Cut `forward` short after each operation in turn, until what is left fails."""
    tree = syntax.parse(split_main_block(failure.case.source)[0])
    models = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "Model")
    methods = (node for model in models for node in model.body if isinstance(node, ast.FunctionDef))
    forward = next((method for method in methods if method.name == "forward"), None)
    if forward is None:
        return None
    body, forward.returns = forward.body, None
    for shown, kept in _cuts(body):
        forward.body = kept
        source = ast.unparse(ast.fix_missing_locations(copy.deepcopy(tree)))
        if runner.run(failure.with_source(source), failure.path).verdict is Verdict.FINDING:
            return ast.unparse(shown)
    return None


def _cuts(body: list[ast.stmt]) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    names: dict[str, None] = {}
    for position, statement in enumerate(body):
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return):
            for operation in _innermost_first(statement.value):
                yield operation, [*body[:position], ast.Return(operation)]
        if isinstance(statement, ast.Return):
            yield statement, body[: position + 1]
            return
        # A write or a loop has no value of its own, so it is judged by the variables that it leaves.
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            names.update(
                dict.fromkeys(n.id for n in ast.walk(target) if isinstance(n, ast.Name) and n.id != "self")
            )
        variables: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names]
        if variables:
            yield statement, [*body[: position + 1], ast.Return(ast.Tuple(variables, ast.Load()))]


def _innermost_first(node: ast.AST | None) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node) if node else ():
        yield from _innermost_first(child)
    if isinstance(node, _OPERATIONS) and not isinstance(getattr(node, "operand", None), ast.Constant):
        yield node
