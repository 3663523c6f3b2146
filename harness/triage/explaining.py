"""Digs into a failure for its bug report: where it starts, the graphs, float64 and other backends."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reducer import layout, operations, trees
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.workers import crashes
from torchtrip.harness.workers.executor import PLAIN, Executor
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.oracles.types import paths, records, words
from torchtrip.oracles.types.paths import Part, Path
from torchtrip.oracles.types.request import Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript)
# A search for the culprit converts the model about this often, most of the time with less work.
_EXPERIMENTS = 8


@dataclass(frozen=True)
class Explanation:
    first_divergence: str | None = None
    graph_before: str | None = None
    graph_after: str | None = None
    # Eager's value in float64 at the worst element.
    exact: float | None = None
    # The same case on the paths that do less, or other work, each with its verdict.
    ablation: tuple[tuple[str, Result], ...] = ()
    # What the script prints, and how it ends.
    printed: str = ""
    traceback: str | None = None
    # Of the last stage of each path in the ablation. Its name is ambiguous: `save` is two stages.
    labels: dict[str, str] = dataclasses.field(default_factory=dict)


def explain(executor: Executor, failure: Failure, script: str | None = None) -> Explanation:
    """`script` is one that torchtrip wrote for the report. A person's own may print private data."""
    case, path = failure.case, failure.path
    printed, traceback = "", None
    if failure.result.kind is Kind.EXCEPTION or (script and failure.result.rank is not Rank.CRASH):
        shown = failure.with_source(script or case.source)
        printed, traceback = executor.ask("script_output", shown, path) or (printed, traceback)
    exact = executor.ask("in_float64", case, path, mismatch=failure.mismatch)
    neighbours = _neighbours(executor, path)
    return Explanation(
        _first_divergence(executor, failure),
        executor.ask("graph", case, path.prefixes[-1]) if path.prefixes else None,
        executor.ask("graph", case, path),
        None if exact is None else float(exact),
        tuple((other, executor.judge(case, other)) for other in neighbours),
        printed if script else "",
        traceback,
        {other: executor.build.resolve(other)[-1].label for other in neighbours},
    )


def culprit(executor: Executor, failure: Failure) -> tuple[str, ...]:
    """The parts at fault, from coarse to fine."""
    path, stage, is_quick = failure.path, failure.mismatch.stage, executor.build.is_quick(failure.path)
    is_crash = failure.result.rank is Rank.CRASH
    # A quick stage is searched one pass at a time, each of which could hang for the whole time limit.
    is_skipped = failure.result.kind is Kind.HANG if is_quick else is_crash
    if is_skipped or not executor.build.resolve(path)[-1].has_culprit:
        return (stage,)
    request = Request(failure.case, path, executor.seconds_for(path) * _EXPERIMENTS, fresh=is_quick)
    try:
        return tuple(executor.call("find_culprit", request, mismatch=failure.mismatch))
    except Lost as lost:
        # An experiment that is to name a crash runs under the name of its part.
        named = lost.step.stage if is_crash and lost.step else stage
        return (stage,) if named == stage else (stage, named)
    except Raised:
        return (stage,)


def with_layers(executor: Executor, failure: Failure, is_file: bool = False) -> Result:
    """A wrong output with its layers. The finding stands whatever becomes of the search."""
    case, finding = failure.case, failure.result
    request = Request(case, PLAIN, file=finding.path) if is_file else Request(case, failure.path)
    try:
        found = records.load(Result, executor.call("find_layers", request, finding=finding))
        if found.verdict is Verdict.FINDING:
            return found
        reason = found.detail
    except Lost as lost:
        limits = dataclasses.replace(executor.limits, seconds=executor.seconds_for(request.path))
        reason = f"the search {words.ending(crashes.describe(lost, limits))}"
    except Raised as error:
        reason = f"the search raised {error}"[:300]
    return dataclasses.replace(finding, notes=(*finding.notes, f"no layer is named: {reason}"))


def _neighbours(executor: Executor, path: Path) -> list[Path]:
    last = executor.build.resolve(path)[-1]
    swaps = paths.swaps(path, executor.build.stages)
    slower = [path.with_options(Part("", (setting,)).options) for setting in last.settings]
    plainer = paths.plainer(path, last)
    others = [*path.prefixes, *swaps, *plainer, path, *slower[len(plainer) + 1 :]]
    return [other for other in dict.fromkeys(others) if not executor.why_unavailable(other)]


def _first_divergence(executor: Executor, failure: Failure) -> str | None:
    """Cut `forward` short after each operation in turn, until what is left fails."""
    tree = syntax.parse(split_main_block(failure.case.source)[0])
    forward = layout.function(layout.classes(tree).get("Model"), "forward")
    if forward is None:
        return None
    cuts = list(_cuts(forward))
    # With one operation, it goes without saying.
    for shown, kept in cuts if len(cuts) > 1 or len(forward.body) > 1 else ():
        source = ast.unparse(trees.edit(tree, {forward: trees.changed(forward, body=kept, returns=None)}))
        if executor.judge(failure.with_source(source), failure.path).verdict is Verdict.FINDING:
            # Dynamo takes no frame that only writes to an attribute, so the cut may fail one operator late.
            is_read = isinstance(shown, ast.expr) and not operations.writes_in_place(shown)
            if is_read and failure.result.kind in (Kind.STATE, Kind.MUTATION):
                return None
            # The whole of a model of one expression goes without saying too.
            first = forward.body[0]
            return None if isinstance(first, ast.Return) and shown is first.value else ast.unparse(shown)
    return None


def _cuts(forward: ast.FunctionDef) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    body, names = forward.body, dict[str, None]()
    parameters = [parameter.arg for parameter in forward.args.args[1:]]
    for position, statement in enumerate(body):
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return):
            for node in trees.evaluation_order(statement.value) if statement.value else ():
                if isinstance(node, _OPERATIONS) and trees.number(node) is None:
                    yield node, [*body[:position], ast.Return(node)]
        if isinstance(statement, ast.Return):
            return
        # A write or a loop has no value of its own, so it is judged by the variables that it leaves.
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            names.update(
                dict.fromkeys(n.id for n in ast.walk(target) if isinstance(n, ast.Name) and n.id != "self")
            )
        variables: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names or parameters]
        if variables:
            yield statement, [*body[: position + 1], ast.Return(ast.Tuple(variables, ast.Load()))]
