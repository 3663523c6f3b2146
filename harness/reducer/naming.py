"""Chooses tidy names for variables, attributes, classes and functions."""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchtrip.harness.reducer import features, layout, trees, vocabulary

_USUAL_PARAMETERS: dict[str, Sequence[str]] = {"backward": ["grad"], "setup_context": ["inputs", "output"]}
_USUAL: dict[str | None, float] = {"eps": 1e-5, "momentum": 0.1}


@dataclass(frozen=True)
class Renaming:
    # The function of a variable, "attribute", or "definition".
    scope: ast.FunctionDef | str
    old: str
    new: str


def renamings(tree: ast.Module) -> list[Renaming]:
    found = [*_definitions(tree), *_attributes(tree)]
    for function in layout.running_functions(tree):
        found += _variables(function)
    return [renaming for renaming in found if renaming.old != renaming.new]


def _numbered(stem: str, taken: set[str]) -> str:
    return trees.fresh(f"{stem}_" if keyword.iskeyword(stem) else stem, taken)


def _variables(function: ast.FunctionDef) -> Iterator[Renaming]:
    parameters = [a for a in function.args.args if a.arg not in ("self", "cls", "ctx")]
    stored = [n.id for n in trees.every(ast.Name, function) if not trees.is_load(n)]
    outer = {name for line in trees.every(ast.Global, function) for name in line.names}
    own = dict.fromkeys(name for name in [*(a.arg for a in parameters), *stored] if name not in outer)
    taken = {n.id for n in trees.every(ast.Name, function) if n.id not in own}
    taken |= {a.arg for a in trees.every(ast.arg, function) if a.arg not in own}
    counters = {
        trees.dotted(n.target) for n in trees.every(ast.For, function) if trees.callee(n.iter) == "range"
    }
    numbers = {a.arg for a in parameters if trees.dotted(a.annotation) in ("int", "float")}
    arguments = {a.arg for a in parameters}
    usual = _USUAL_PARAMETERS.get(function.name, "xyzw")
    for old in own:
        letters = (
            "ijk" if old in counters else "nm" if old in numbers else usual if old in arguments else "abcde"
        )
        free = itertools.chain((letter for letter in letters if letter not in taken), [letters[0]])
        yield Renaming(function, old, _numbered(next(free), taken))


def after_parameters(tree: ast.Module, declared: Callable[[str, int], Sequence[str]]) -> ast.Module:
    """Calls an input `weight` if that is what torch calls it. `declared` gives a function's first names."""
    if not (forward := layout.forward(tree)):
        return tree
    inputs, taken = {a.arg for a in forward.args.args[1:]}, trees.identifiers(tree)
    chosen: dict[str, Renaming] = {}
    for call in trees.every(ast.Call, forward):
        given, function = list(map(trees.dotted, call.args)), trees.callee(call)
        if function.startswith("torch.") and not inputs.isdisjoint(given[1:]):
            for old, new in zip(given[1:], declared(function, len(given))[1:], strict=False):
                if old in inputs and old not in chosen and _says_something(new):
                    chosen[old] = Renaming(forward, old, _numbered(new, taken))
    # The first operand is `x`, whatever else it goes to.
    return renamed(tree, [each for each in chosen.values() if each.old != "x"])


def with_usual_values(tree: ast.Module, declared: Callable[[str, int], Sequence[str]]) -> ast.Module:
    """The plainest float is no epsilon that a reader would believe."""
    usual: dict[ast.AST, ast.AST] = {}
    for call in trees.every(ast.Call, tree):
        is_asked = trees.callee(call).startswith("torch.") and any(map(_is_float, call.args))
        names = declared(trees.callee(call), len(call.args)) if is_asked else ()
        given = (*zip(names, call.args, strict=False), *((each.arg, each.value) for each in call.keywords))
        values = _USUAL | ({"p": 0.5} if "dropout" in trees.callee(call) else {})
        usual |= {x: ast.Constant(values[name]) for name, x in given if name in values and _is_float(x)}
    return trees.edit(tree, usual)


def _is_float(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, float)


def _says_something(name: str) -> bool:
    return (
        len(name) > 1
        and not re.fullmatch(r"self|other|(input|tensor|mat)\d?", name)
        and name not in vars(builtins)
    )


def _attributes(tree: ast.Module) -> Iterator[Renaming]:
    stems: dict[str, str] = {}
    for owner in layout.classes(tree).values():
        # The fields of another class are read through variables, which could hold anything.
        fields = layout.attribute_assignments(owner) if owner.bases else {}
        for name, line in fields.items():
            stems.setdefault(name, _stem(vocabulary.constructor(line.value), tree))
        for call in trees.every(ast.Call, owner):
            if trees.callee(call) == "self.register_buffer" and (registered := layout.registered_name(call)):
                stems.setdefault(registered, "state")
    stems.pop("training", None)
    taken = {f.name for f in layout.functions(tree)}
    for old, stem in stems.items():
        yield Renaming("attribute", old, _numbered(stem, taken))


def _stem(value: ast.expr, tree: ast.Module) -> str:
    if layer := vocabulary.layer_operator(value):
        short = re.search("conv|pool|norm", layer)
        return short.group() if short else layer
    path = trees.callee(value)
    if path in layout.MODULE_CONTAINERS:
        return "layers"
    if path == "torch.nn.Parameter":
        return "weight"
    return "layer" if path in layout.classes(tree) or trees.last_name(value)[:1].isupper() else "value"


def _definitions(tree: ast.Module) -> Iterator[Renaming]:
    """A name that a person chose says something, so only numbered and non-ASCII ones change."""
    named = [s for s in tree.body if isinstance(s, ast.ClassDef | ast.FunctionDef)]
    odd = [s for s in named if not s.name.isascii() or s.name[-1].isdigit()]
    taken = trees.identifiers(tree) - {s.name for s in odd} if odd else set()
    for definition in odd:
        fallback = "Block" if isinstance(definition, ast.ClassDef) else "helper"
        stem = definition.name.rstrip("0123456789_") if definition.name.isascii() else ""
        yield Renaming("definition", definition.name, _numbered(stem or fallback, taken))


def _scopes(tree: ast.Module, chosen: Sequence[Renaming]) -> dict[ast.FunctionDef | str, dict[str, str]]:
    scopes: dict[ast.FunctionDef | str, dict[str, str]] = {}
    # What is not renamed this time keeps its name, which a tidy name may then collide with.
    staying = {(r.scope, r.old) for r in renamings(tree)} - {(r.scope, r.old) for r in chosen}
    taken = trees.identifiers(tree) | {renaming.new for renaming in chosen}
    for renaming in chosen:
        collides = (renaming.scope, renaming.new) in staying
        new = trees.fresh(renaming.new, taken) if collides else renaming.new
        scopes.setdefault(renaming.scope, {})[renaming.old] = new
    return scopes


def renamed(tree: ast.Module, chosen: Sequence[Renaming]) -> ast.Module:
    scopes = _scopes(tree, chosen)
    arguments = scopes.get(layout.forward(tree) or "", {})
    tree = trees.edit(tree, {f: with_variables(f, m) for f, m in scopes.items() if not isinstance(f, str)})
    calls = layout.calls(tree)
    if arguments and calls and any(call.kwargs for call in calls):
        keyed = [layout.Call(c.args, tuple((arguments.get(k, k), v) for k, v in c.kwargs)) for c in calls]
        tree = layout.with_calls(tree, keyed)
    tree = with_variables(with_attributes(tree, scopes.get("attribute", {})), scopes.get("definition", {}))
    return _with_dynamic_dims(tree, arguments)


def _with_dynamic_dims(tree: ast.Module, names: Mapping[str, str]) -> ast.Module:
    lines = filter(layout.sets_dynamic_dims, tree.body)
    keys = [
        key for key in trees.every(ast.Constant, *lines) if isinstance(key.value, str) and key.value in names
    ]
    return trees.edit(tree, {key: ast.Constant(names[str(key.value)]) for key in keys})


def with_variables(tree: trees.Node, names: Mapping[str, str]) -> trees.Node:
    def rule(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Name) and node.id in names:
            return trees.changed(node, id=names[node.id])
        if isinstance(node, ast.arg) and node.arg in names:
            return trees.changed(node, arg=names[node.arg])
        if isinstance(node, ast.Nonlocal):
            return trees.changed(node, names=[names.get(name, name) for name in node.names])
        if isinstance(node, ast.MatchAs | ast.MatchStar | ast.ExceptHandler) and node.name:
            return trees.changed(node, name=names[node.name]) if node.name in names else None
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name in names and node is not tree:
            return trees.changed(node, name=names[node.name])
        return None

    return trees.rewrite(tree, rule) if names else tree


def with_attributes(tree: trees.Node, names: Mapping[str, str]) -> trees.Node:
    declared = {
        s.target for c in trees.every(ast.ClassDef, tree) for s in c.body if isinstance(s, ast.AnnAssign)
    }

    def rule(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Attribute) and node.attr in names:
            owner = trees.dotted(node.value)
            # `self.conv.weight` is a library's attribute, whatever the file calls its own.
            foreign = owner not in ("self", "model") and (
                node.attr in ("weight", "bias") or not owner.startswith("self.")
            )
            return None if foreign else trees.changed(node, attr=names[node.attr])
        if isinstance(node, ast.Name) and node in declared and node.id in names:
            return trees.changed(node, id=names[node.id])
        if isinstance(node, ast.Call) and (old := layout.registered_name(node)) and old in names:
            return trees.changed(node, args=[ast.Constant(names[old]), *node.args[1:]])
        return None

    return trees.rewrite(tree, rule) if names else tree


def with_ordinary_names(tree: ast.Module, odd: Iterable[str]) -> ast.Module:
    taken = trees.identifiers(tree)
    return with_words(tree, {old: trees.fresh("name", taken) for old in sorted(odd)})


def with_words(tree: ast.Module, names: Mapping[str, str]) -> ast.Module:
    """Replaces each of these words wherever the file uses it as its own: in names, keywords and strings."""
    variables = {n.id for n in trees.every(ast.Name, tree) if not trees.is_load(n)}
    variables |= {a.arg for a in trees.every(ast.arg, tree)} | {*layout.classes(tree)}
    variables |= {function.name for function in layout.functions(tree)}

    def rule(node: ast.AST) -> ast.AST | None:
        old = features.own_name(node)
        if old not in names or (isinstance(node, ast.Name) and old not in variables):
            return None
        if isinstance(node, ast.Attribute) and trees.dotted(node).startswith("torch."):
            return None
        return trees.changed(node, **{trees.NAME_FIELDS[type(node)]: names[old]})

    specials = {c.args[0] for c in trees.every(ast.Call, tree) if trees.number(c) is not None}
    return trees.rewrite(tree, lambda node: None if node in specials else rule(node))
