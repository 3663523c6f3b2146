"""Ways to make a program do without one need, while it goes on doing about the same."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import features, layout, naming, swaps, trees
from torchtrip.harness.reducer.passes import calls, control, inlining, objects, tensors
from torchtrip.harness.reducer.program import Program
from torchtrip.harness.reducer.standins import StandIns

Nodes = Sequence[ast.AST]
Remover = Callable[[Program, Need, Nodes], Iterator[ast.Module]]

# By the name that a `Need` gives.
REMOVERS: dict[str, Remover] = {}


def without(program: Program, need: Need) -> Iterator[ast.Module]:
    nodes = list(dict.fromkeys(site.node for site in program.sites if site.need == need))
    return REMOVERS[need.remover](program, need, nodes)


def _remover(function: Remover) -> Remover:
    return REMOVERS.setdefault(function.__name__, function)


def _with_results(program: Program, nodes: Nodes, also: trees.Edits | None = None) -> ast.Module | None:
    """The program with each expression replaced by what it held, and each write left out."""
    stand_ins = StandIns(program, exact=True)
    edits: dict[ast.AST, trees.Replacement] = {}
    writes: dict[ast.AST, ast.stmt] = {line.value: line for line in trees.every(ast.Expr, program.tree)}
    for line in trees.walk(*program.running):
        if isinstance(line, ast.Assign | ast.AugAssign):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            writes |= dict.fromkeys(targets, line)
    for node in nodes:
        if node in writes or isinstance(node, ast.stmt):
            edits[writes.get(node, node)] = None
        elif isinstance(node, ast.expr) and program.value(node):
            if (new := stand_ins.of(node)) is None:
                return None
            edits[node] = new
    return stand_ins.apply(program.edit({**(also or {}), **edits})) if edits else None


@_remover
def recorded(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    if tree := _with_results(program, nodes):
        yield tree


@_remover
def without_option(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    keywords = [keyword for node in nodes for keyword in getattr(node, "keywords", [])]
    yield program.edit({keyword: None for keyword in keywords if keyword.arg == need.name})


@_remover
def without_setting(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    settings = layout.compiler_settings(program.tree)
    yield program.edit({part: None for key in settings if key in nodes for part in settings[key]})


@_remover
def plain_number(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    yield program.edit({node: swaps.plain_number(node) for node in nodes})


@_remover
def int_for_bool(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    given = [
        getattr(c, "value", c) if isinstance(c, ast.keyword) else c for n in nodes for c in trees.children(n)
    ]
    bools = [node for node in given if isinstance(node, ast.Constant) and isinstance(node.value, bool)]
    yield program.edit({node: ast.Constant(int(node.value is True)) for node in bools})


@_remover
def tensor_on_the_left(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    sums = [node for node in nodes if isinstance(node, ast.BinOp)]
    yield program.edit({node: ast.BinOp(node.right, node.op, node.left) for node in sums})
    lefts = [n.left for n in nodes if isinstance(n, ast.BinOp | ast.Compare)]
    lefts += [n.args[0] for n in nodes if isinstance(n, ast.Call) and n.args]
    yield program.edit({left: ast.Call(trees.expression("torch.tensor"), [left], []) for left in lefts})


@_remover
def out_of_place(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    if all(map(swaps.out_of_place, nodes)):
        yield program.edit({node: swaps.out_of_place(node) for node in nodes})
    yield from recorded(program, need, nodes)


@_remover
def copy_for_view(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    views = [node for node in nodes if isinstance(node, ast.expr) and program.tensor(node)]
    yield program.edit({view: trees.method_call(view, "clone") for view in views})
    yield from recorded(program, need, [node for node in nodes if node not in views])


@_remover
def unwrapped_block(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    options = {node: found for node in nodes if (found := list(control.unwrapped(program, node)))}
    loops = (ast.For, ast.ListComp, ast.GeneratorExp)
    yield program.edit({node: found[-1 if isinstance(node, loops) else 0] for node, found in options.items()})


@_remover
def unpacked(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    for owner in layout.classes(program.tree).values():
        for name, line in layout.attribute_assignments(owner).items():
            if line.value in nodes:
                yield from inlining.unpacked(program, owner, name, line)


@_remover
def renamed(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    yield naming.with_ordinary_names(program.tree, set(map(features.own_name, nodes)))


@_remover
def as_input(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    """For buffers and parameters: their values arrive some other way."""
    lines = [line for line in program.setup if isinstance(line, ast.Assign) and line.value in nodes]
    paths = {trees.dotted(line.targets[0]) for line in lines} | {
        f"self.{layout.registered_name(n)}" for n in nodes
    }
    uses = [node for node in trees.every(ast.Attribute, *program.running) if trees.dotted(node) in paths]
    if all(map(trees.is_load, uses)):
        yield from recorded(program, need, uses)


@_remover
def without_interface(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    interfaces = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    lines = [s for s in trees.every(ast.AnnAssign, program.tree) if trees.dotted(s.annotation) in interfaces]
    untyped = {line: line.value and trees.assign(line.target, line.value) for line in lines}
    # TorchScript cannot pass a module without its interface, so such calls give way to their results.
    takers = {f.name for f in program.running if interfaces & trees.identifiers(f.args)}
    uses = [call for call in trees.every(ast.Call, *program.running) if trees.last_name(call) in takers]
    yield _with_results(program, uses, untyped) or program.edit(untyped)


@_remover
def copy_into(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    lines = [node for node in nodes if isinstance(node, ast.Assign)]
    copies = {line: trees.method_call(line.value, "detach") for line in lines}
    yield program.edit({s: ast.Expr(trees.method_call(s.targets[0], "copy_", copies[s])) for s in lines})
    yield program.edit(dict.fromkeys(lines))


@_remover
def deleted(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    """For decorators, base classes, declarations and statements that the rest may run without."""
    yield program.edit(dict.fromkeys(nodes))


@_remover
def unwrapped_call(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    wrappers = [node for node in nodes if isinstance(node, ast.Call)]
    yield program.edit({call: [call, *objects.unwrapped(call)][-1] for call in wrappers})
    yield from recorded(program, need, nodes)


@_remover
def inlined(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    for tree in inlining.inline_functions(program):
        if (derived := program.derive(tree)) and derived.count(need) < program.count(need):
            yield tree


@_remover
def localized(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    names = set(map(features.own_name, nodes))
    yield from (tree for path, tree in objects.localized(program) if path.rpartition(".")[2] in names)


@_remover
def without_finally(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    blocks = [node for node in nodes if isinstance(node, ast.Try)]
    rest = {block: [trees.changed(block, finalbody=[])] if block.handlers else block.body for block in blocks}
    yield program.edit({block: [*rest[block], *block.finalbody] for block in blocks})


@_remover
def untied(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    values = [node.args[1] for node in nodes if isinstance(node, ast.Call)]
    yield program.edit({value: trees.method_call(value, "clone") for value in values})


@_remover
def without_walrus(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    yield program.edit({node: node.value for node in nodes if isinstance(node, ast.NamedExpr)})


@_remover
def same_in_each_call(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    return (program.edit(dict.fromkeys(nodes, kept)) for kept in nodes[:2])


@_remover
def contiguous(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    yield program.edit(tensors.respell(program, lambda tensor: dataclasses.replace(tensor, strides=None)))


@_remover
def without_gradients(program: Program, need: Need, nodes: Nodes) -> Iterator[ast.Module]:
    yield program.edit(tensors.respell(program, lambda t: dataclasses.replace(t, requires_grad=False)))


# The reducer's own passes.
REMOVERS |= {
    "float32": lambda program, need, _: tensors.with_dtype(program, need.name, "float32"),
    "finite": lambda program, need, _: tensors.without_special(program, need),
    "ordinary_shapes": lambda program, need, _: tensors.with_ordinary_shapes(program, need),
    "separate_inputs": lambda program, need, _: objects.separate_inputs(program),
    "without_forks": lambda program, need, _: control.unwrap_forks(program),
    "positional_inputs": lambda program, need, _: calls.plain_calls(program),
}
