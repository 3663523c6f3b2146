"""Ways to make a program stop using one feature, while it goes on doing about the same."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Iterator, Sequence

from torchtrip.harness.reducer import constructs, features, layout, naming, swaps, trees, vocabulary
from torchtrip.harness.reducer.passes import calls, control, inlining, objects, tensors
from torchtrip.harness.reducer.program import Program
from torchtrip.harness.reducer.standins import StandIns
from torchtrip.oracles.types.tensor_value import TensorValue

Neutralizer = Callable[[Program, str, Sequence[ast.AST]], Iterator[ast.Module]]


def without_feature(program: Program, need: str) -> Iterator[ast.Module]:
    nodes = list(dict.fromkeys(site.node for site in program.sites if site.need == need))
    if need.startswith("option:"):
        return _option(program, need, nodes)
    if need.removeprefix("data:") in vocabulary.DTYPE_ORDER:
        return tensors.with_dtype(program, need.removeprefix("data:"), "float32")
    if need.startswith("py:changing-"):
        return (program.edit(dict.fromkeys(nodes, kept)) for kept in nodes[:2])
    if need.startswith("py:func-"):
        return _wrapper(program, need, nodes)
    return _NEUTRALIZERS.get(need, _recorded)(program, need, nodes)


def recorded(
    program: Program, nodes: Sequence[ast.AST], also: trees.Edits | None = None
) -> ast.Module | None:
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


def _recorded(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    if tree := recorded(program, nodes):
        yield tree


def _option(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    keywords = [keyword for node in nodes for keyword in getattr(node, "keywords", [])]
    yield program.edit({keyword: None for keyword in keywords if f"option:{keyword.arg}" == need})


def _number(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    yield program.edit({node: swaps.plain_number(node) for node in nodes})


def _bool_operand(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    given = [
        getattr(c, "value", c) if isinstance(c, ast.keyword) else c for n in nodes for c in trees.children(n)
    ]
    bools = [node for node in given if isinstance(node, ast.Constant) and isinstance(node.value, bool)]
    yield program.edit({node: ast.Constant(int(node.value is True)) for node in bools})


def _scalar_left(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    sums = [node for node in nodes if isinstance(node, ast.BinOp)]
    yield program.edit({node: ast.BinOp(node.right, node.op, node.left) for node in sums})
    lefts = [n.left for n in nodes if isinstance(n, ast.BinOp | ast.Compare)]
    lefts += [n.args[0] for n in nodes if isinstance(n, ast.Call) and n.args]
    yield program.edit({left: ast.Call(trees.expression("torch.tensor"), [left], []) for left in lefts})


def _in_place(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    if all(map(swaps.out_of_place, nodes)):
        yield program.edit({node: swaps.out_of_place(node) for node in nodes})
    yield from _recorded(program, need, nodes)


def _view(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    views = [node for node in nodes if isinstance(node, ast.expr) and program.tensor(node)]
    yield program.edit({view: trees.method_call(view, "clone") for view in views})
    yield from _recorded(program, need, [node for node in nodes if node not in views])


def _block(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    options = {node: found for node in nodes if (found := list(control.unwrapped(program, node)))}
    loops = (ast.For, ast.ListComp, ast.GeneratorExp)
    yield program.edit({node: found[-1 if isinstance(node, loops) else 0] for node, found in options.items()})


def _container(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    for owner in layout.classes(program.tree).values():
        for name, line in layout.attribute_assignments(owner).items():
            if line.value in nodes:
                yield from inlining.unpacked(program, owner, name, line)


def _names(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    yield naming.with_ordinary_names(program.tree, set(map(features.own_name, nodes)))


def _reads(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    """For buffers and parameters: their values arrive some other way."""
    lines = [line for line in program.setup if isinstance(line, ast.Assign) and line.value in nodes]
    paths = {trees.dotted(line.targets[0]) for line in lines} | {
        f"self.{layout.registered_name(n)}" for n in nodes
    }
    uses = [node for node in trees.every(ast.Attribute, *program.running) if trees.dotted(node) in paths]
    if all(map(trees.is_load, uses)):
        yield from _recorded(program, need, uses)


def _interface(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    interfaces = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
    lines = [s for s in trees.every(ast.AnnAssign, program.tree) if trees.dotted(s.annotation) in interfaces]
    untyped = {line: line.value and trees.assign(line.target, line.value) for line in lines}
    # TorchScript cannot pass a module without its interface, so such calls give way to their results.
    takers = {f.name for f in program.running if interfaces & trees.identifiers(f.args)}
    uses = [call for call in trees.every(ast.Call, *program.running) if trees.last_name(call) in takers]
    yield recorded(program, uses, untyped) or program.edit(untyped)


def _rebinding(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    lines = [node for node in nodes if isinstance(node, ast.Assign)]
    copies = {line: trees.method_call(line.value, "detach") for line in lines}
    yield program.edit({s: ast.Expr(trees.method_call(s.targets[0], "copy_", copies[s])) for s in lines})
    yield program.edit(dict.fromkeys(lines))


def _deleted(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    """For decorators, base classes, declarations and statements that the rest may run without."""
    yield program.edit(dict.fromkeys(nodes))


def _wrapper(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    wrappers = [node for node in nodes if isinstance(node, ast.Call)]
    yield program.edit({call: [call, *objects.unwrapped(call)][-1] for call in wrappers})
    yield from _recorded(program, need, nodes)


def _inlined(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    count = sum(site.need == need for site in program.sites)
    for tree in inlining.inline_functions(program):
        derived = program.derive(tree)
        if derived and sum(site.need == need for site in derived.sites) < count:
            yield tree


def _localized(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    names = set(map(features.own_name, nodes))
    yield from (tree for path, tree in objects.localized(program) if path.rpartition(".")[2] in names)


def _finally(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    blocks = [node for node in nodes if isinstance(node, ast.Try)]
    rest = {block: [trees.changed(block, finalbody=[])] if block.handlers else block.body for block in blocks}
    yield program.edit({block: [*rest[block], *block.finalbody] for block in blocks})


def _untied(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    values = [node.args[1] for node in nodes if isinstance(node, ast.Call)]
    yield program.edit({value: trees.method_call(value, "clone") for value in values})


def _walrus(program: Program, need: str, nodes: Sequence[ast.AST]) -> Iterator[ast.Module]:
    yield program.edit({node: node.value for node in nodes if isinstance(node, ast.NamedExpr)})


def _tensors(change: Callable[[TensorValue], TensorValue]) -> Neutralizer:
    return lambda program, need, nodes: iter([program.edit(tensors.respell(program, change))])


_NEUTRALIZERS: dict[str, Neutralizer] = {
    **dict.fromkeys(("py:large-float", "py:large-int", "py:complex-scalar", "py:negative-zero"), _number),
    **dict.fromkeys(("py:nan-scalar", "py:inf-scalar"), _number),
    **dict.fromkeys(
        ("py:for", "py:while", "py:if", "py:with", "py:try", "py:comprehension", "py:generator"), _block
    ),
    **dict.fromkeys(("py:sequential", "py:module-list", "py:module-dict"), _container),
    **dict.fromkeys(tensors.SPECIAL, lambda program, need, _: tensors.without_special(program, need)),
    **dict.fromkeys(
        ("data:0-d", "data:empty"), lambda program, need, _: tensors.with_ordinary_shapes(program, need)
    ),
    **dict.fromkeys(("py:before-call", "py:inheritance", "py:dataclass", "py:wraps", "py:disable"), _deleted),
    **dict.fromkeys(("py:mode-decorator", "py:classmethod", "py:cached-property"), _deleted),
    **dict.fromkeys(
        ("py:checkpoint", "py:iter", "py:map", "py:filter", *constructs.CONTAINERS.values()), _wrapper
    ),
    **dict.fromkeys(("py:closure", "py:nonlocal"), _inlined),
    **dict.fromkeys(("py:global", "py:class-attribute"), _localized),
    "py:match": _block,
    "py:finally": _finally,
    "py:tied-buffer": _untied,
    "py:walrus": _walrus,
    "py:aliased-inputs": lambda program, need, _: objects.separate_inputs(program),
    "py:bool-scalar": _bool_operand,
    "py:scalar-left": _scalar_left,
    "py:in-place": _in_place,
    "py:view": _view,
    **dict.fromkeys(("py:non-ascii-name", "py:non-ascii-string", "py:reserved-name"), _names),
    **dict.fromkeys(("py:buffer", "py:parameter"), _reads),
    "py:interface": _interface,
    "py:buffer-rebind": _rebinding,
    "py:fork": lambda program, need, _: control.unwrap_forks(program),
    "py:keyword-call": lambda program, need, _: calls.plain_calls(program),
    "data:strided": _tensors(lambda tensor: dataclasses.replace(tensor, strides=None)),
    "data:requires-grad": _tensors(lambda tensor: dataclasses.replace(tensor, requires_grad=False)),
}
