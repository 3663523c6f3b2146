"""Passes for arguments that travel in a container, or that can only go together with something else."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, liveness, operations, trees
from torchtrip.harness.reducer.program import Program


def spread_arguments(program: Program) -> Iterator[ast.Module]:
    """Writes `f(*(a, b), **{"k": v})` as `f(a, b, k=v)`."""
    edits: dict[ast.AST, trees.Replacement] = {}
    for node in trees.walk(*program.running):
        match node:
            case ast.Starred(ast.Tuple(items) | ast.List(items), ast.Load()):
                edits[node] = items
            case ast.keyword(None, ast.Call(ast.Name("dict"), [], keywords)):
                edits[node] = keywords
            case ast.keyword(None, ast.Dict(keys, values)) if all(map(_is_keyword, keys)):
                pairs = zip(keys, values, strict=True)
                edits[node] = [ast.keyword(getattr(key, "value", None), value) for key, value in pairs]
    yield from program.edit_all_then_each(edits)


def _is_keyword(key: ast.expr | None) -> bool:
    return key is None or (isinstance(key, ast.Constant) and str(key.value).isidentifier())


def drop_paired_arguments(program: Program) -> Iterator[ast.Module]:
    """Two that an operator takes only together, such as a mean and a variance."""

    def is_refused(edits: trees.Edits) -> bool:
        alone = program.derive(program.edit(edits))
        return not (alone and alone.runs)

    for call in filter(operations.operator, trees.every(ast.Call, *program.running)):
        ways: list[trees.Edits] = [{keyword: None} for keyword in call.keywords]
        ways += ({value: ast.Constant(None)} for value in call.args[1:] if program.tensor(value))
        for first, second in itertools.combinations(filter(is_refused, ways), 2) if len(ways) > 1 else ():
            yield program.edit({**first, **second})


def drop_function_inputs(program: Program) -> Iterator[ast.Module]:
    """An input of an autograd.Function goes from `apply` and `forward`, and its gradient from `backward`."""
    for name, owner in layout.classes(program.tree).items():
        forward, backward = layout.function(owner, "forward"), layout.function(owner, "backward")
        if not (forward and backward):
            continue
        calls = [c for c in trees.every(ast.Call, program.tree) if trees.callee(c) == f"{name}.apply"]
        results = [r.value for r in trees.every(ast.Return, backward) if isinstance(r.value, ast.Tuple)]
        for at, parameter in enumerate(a.arg for a in forward.args.args if a.arg != "ctx"):
            given = [value for call in calls for value in call.args[at : at + 1]]
            uses = [use for use in trees.every(ast.Name, forward) if use.id == parameter]
            if given and (not uses or trees.number(given[0]) is not None):
                edits: dict[ast.AST, trees.Replacement] = dict.fromkeys(given)
                edits[forward.args] = liveness.without_parameters(forward.args, [parameter])
                edits |= {use: trees.changed(given[0]) for use in uses}
                for result in results:
                    kept = result.elts[:at] + result.elts[at + 1 :]
                    edits[result] = kept[0] if len(kept) == 1 else trees.changed(result, elts=kept)
                yield program.edit(edits)
