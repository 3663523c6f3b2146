"""Passes that leave the computation alone, and make it easier to read."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from torchtrip.harness.reducer import features, layout, liveness, naming, operations, trees
from torchtrip.harness.reducer.program import Program


def tidy_names(program: Program) -> Iterator[ast.Module]:
    renamings = naming.renamings(program.tree)
    for chunk in trees.chunks(renamings):
        yield naming.renamed(program.tree, chunk)
    odd = {features.own_name(node) for node in trees.walk(program.tree) if features.name_need(node)}
    for name in sorted(odd - {renaming.old for renaming in renamings}):
        yield naming.with_ordinary_names(program.tree, [name])
        if len(name) > 1 and not name.isidentifier():
            # Mostly one character is to blame, and it may be a plain one such as a separator.
            yield from (naming.with_words(program.tree, {name: one}) for one in sorted(set(name)))
    for renaming in renamings:
        if not renaming.old.isascii() and "é" not in trees.identifiers(program.tree):
            yield naming.renamed(program.tree, [dataclasses.replace(renaming, new="é")])


def drop_annotations(program: Program) -> Iterator[ast.Module]:
    """Drops types and decorators. A parameter that is no tensor keeps its type, which TorchScript needs."""
    edits: list[trees.Edits] = []
    for function in layout.functions(program.tree):
        if isinstance(function.body[-1], ast.Pass):
            continue
        edits += ({decorator: None} for decorator in layout.optional_decorators(function))
        edits += [{function.returns: None}] if function.returns else []
        for node in trees.walk(function):
            if isinstance(node, ast.arg) and node.annotation:
                if trees.dotted(node.annotation).endswith("Tensor") or features.is_optional(node):
                    edits.append({node.annotation: None})
            elif isinstance(node, ast.AnnAssign) and node.value:
                edits.append({node: trees.assign(node.target, node.value)})
            elif isinstance(node, ast.Call) and trees.callee(node) == "torch.jit.annotate" and node.args:
                edits.append({node: node.args[-1]})
    for chunk in trees.chunks(edits):
        yield program.edit({old: new for edit in chunk for old, new in edit.items()})


def drop_parameters(program: Program) -> Iterator[ast.Module]:
    """Removes parameters of helpers and constructors, writing a constant argument into the body."""
    definitions = [
        (f, f.name) for f in layout.functions(program.tree) if f.name not in ("forward", "__init__")
    ]
    for owner in layout.classes(program.tree).values():
        if init := layout.function(owner, "__init__"):
            definitions.append((init, owner.name))
    for function, name in definitions:
        calls = [call for call in trees.every(ast.Call, program.tree) if trees.last_name(call) == name]
        passed = [(call.args, {k.arg: k for k in call.keywords}) for call in calls]
        if name == "Model" and (arguments := _init_inputs(program.tree)) is not None:
            passed.append((arguments, {}))
        parameters = [a.arg for a in function.args.args if a.arg != "self"]
        for chunk in trees.together_then_alone(parameters):
            edits: dict[ast.AST, trees.Replacement] = {
                function.args: liveness.without_parameters(function.args, chunk)
            }
            for parameter in chunk:
                index = parameters.index(parameter)
                for args, keywords in passed:
                    edits |= dict.fromkeys(args[index : index + 1])
                    edits |= {keywords[parameter]: None} if parameter in keywords else {}
                for use in (n for n in trees.every(ast.Name, function) if n.id == parameter):
                    value = program.value(use)
                    if value and value.is_constant and value.text:
                        edits[use] = trees.expression(value.text)
            yield program.edit(edits)


def drop_unread_parameters(program: Program) -> Iterator[ast.Module]:
    """For a function that is passed around, so that any call may be the one that supplies the argument."""
    calls = [call for call in trees.every(ast.Call, *program.running) if not operations.operator(call)]
    arguments = [argument for call in calls for argument in call.args]
    for function in trees.every(ast.FunctionDef, *program.running):
        if function in layout.functions(program.tree):
            continue
        read = {node.id for node in trees.every(ast.Name, function)}
        for parameter in (a.arg for a in function.args.args if a.arg not in read):
            without = {function.args: liveness.without_parameters(function.args, [parameter])}
            yield program.edit(without)
            yield from (program.edit({**without, argument: None}) for argument in arguments)


def _init_inputs(tree: ast.Module) -> list[ast.expr] | None:
    function = layout.function(tree, "get_init_inputs")
    last = function.body[-1] if function else None
    return last.value.elts if isinstance(last, ast.Return) and isinstance(last.value, ast.List) else None


def positional_arguments(program: Program) -> Iterator[ast.Module]:
    """Passes by position what a call to the file's own code passes by keyword."""
    for call in trees.every(ast.Call, *program.running):
        if call.keywords and all(k.arg for k in call.keywords) and not operations.operator(call):
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            for function in layout.functions(program.tree):
                names = [a.arg for a in function.args.args if a.arg != "self"][len(call.args) :][: len(given)]
                if set(names) == set(given):
                    values = [*call.args, *(given[name] for name in names)]
                    yield program.edit({call: trees.changed(call, args=values, keywords=[])})
