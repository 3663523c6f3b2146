"""Passes over the calls that a case makes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from torchtrip.harness.reducer import layout, liveness, trees
from torchtrip.harness.reducer.program import Program


def recorded_call(spelled: Mapping[str, Any]) -> layout.Call:
    keywords = tuple((key, trees.expression(text)) for key, text in spelled["kwargs"].items())
    return layout.Call(tuple(map(trees.expression, spelled["args"])), keywords)


def write_out_calls(program: Program) -> Iterator[ast.Module]:
    """Replaces calls that a loop or a helper builds by their recorded arguments."""
    spelled = program.recording.get("calls")
    if spelled and all(spelled):
        tree = layout.with_imports(program.tree, ["import torch", *program.recording["imports"]])
        calls = list(map(recorded_call, spelled))
        for count in sorted({1, len(calls)}):
            yield layout.with_calls(tree, calls[:count], keep_setup=False)


def fewer_calls(program: Program) -> Iterator[ast.Module]:
    calls = program.calls or []
    if len(calls) > 1:
        yield layout.with_calls(program.tree, calls[:1])
    for later in calls[1:] if len(calls) > 2 else []:
        yield layout.with_calls(program.tree, [calls[0], later])
    for index in reversed(range(len(calls))) if len(calls) > 1 else []:
        yield layout.with_calls(program.tree, calls[:index] + calls[index + 1 :])


def fewer_bystanders(program: Program) -> Iterator[ast.Module]:
    """Drops an input that is only returned, and returns another in its place."""
    forward = program.forward
    if forward is None or program.calls is None:
        return
    names = [parameter.arg for parameter in forward.args.args[1:]]
    returned = {line.value for line in trees.every(ast.Return, forward)}
    for name in names:
        uses = [node for node in trees.every(ast.Name, forward) if node.id == name]
        for other in names if uses and returned.issuperset(uses) else ():
            if other != name:
                yield liveness.without_inputs(program.edit({use: trees.name(other) for use in uses}), [name])


def plain_calls(program: Program) -> Iterator[ast.Module]:
    """Passes arguments by position, and leaves out those that a library model can do without."""
    calls, forward = program.calls, program.forward
    if calls is None:
        return
    if forward:
        declared = forward.args
        parameters = [*declared.args, *declared.kwonlyargs]
        names = [parameter.arg for parameter in parameters[1:]]
        pairs = zip(reversed(parameters), reversed([*declared.defaults, *declared.kw_defaults]), strict=False)
        defaults = {parameter.arg: default for parameter, default in pairs if default}
        given = [{**defaults, **dict(zip(names, c.args, strict=False)), **dict(c.kwargs)} for c in calls]
        if all(name in call for call in given for name in names):
            plain = ast.arguments([], parameters, None, [], [], None, [])
            positional = [layout.Call(tuple(call[name] for name in names)) for call in given]
            yield layout.with_calls(program.edit({forward.args: plain}), positional)
        used = {n.id for n in trees.every(ast.Name, forward)}
        yield from (liveness.without_inputs(program.tree, [name]) for name in names if name not in used)
    for key in dict.fromkeys(key for call in calls for key, _ in call.kwargs):
        kept = [layout.Call(c.args, tuple(pair for pair in c.kwargs if pair[0] != key)) for c in calls]
        yield layout.with_calls(program.tree, kept)
    yield layout.with_calls(program.tree, [layout.Call(call.args[:-1], call.kwargs) for call in calls])
    yield layout.with_calls(program.tree, calls)
