"""Removes the statements, attributes, parameters and definitions that nothing uses.

The analysis is approximate. It only proposes candidates, and the predicate judges them.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

from torchtrip.harness.reducer import layout, operations, trees, vocabulary
from torchtrip.oracles.types import own_operators

_ROOTS = {"get_model", "get_init_inputs", layout.HOOK, *layout.INPUT_FUNCTIONS, *layout.SETTINGS}
_COMPOUND = (ast.If, ast.For, ast.While, ast.With)
_LOADERS = ("load_state_dict", "eval", "train", "add_module", "register_buffer", "apply")


class Sweep:
    """One removal of dead code. It leaves what `spared` names, and lists what it took in `removed`.

    Sparing what was already dead in the best case keeps a bug that needs dead code from blocking every edit.
    """

    def __init__(self, spared: Collection[str] = (), spare_draws: bool = False) -> None:
        self.removed: set[str] = set()
        self._spared = spared
        # Layers and inputs draw random numbers, so removing one changes those after it.
        self._spared_kinds = ("attribute:", "parameter:") if spare_draws else ()

    def __call__(self, tree: ast.Module) -> ast.Module:
        while True:
            before = tree
            functions = trees.every(ast.FunctionDef, tree)
            bodies = {f: live for f in functions if (live := self.live_body(f)) != f.body}
            tree = trees.edit(tree, {f: trees.changed(f, body=body) for f, body in bodies.items()})
            tree = self._handler_names(self._parameters(tree))
            tree = trees.edit(tree, dict.fromkeys([*self._members(tree), *self._globals(tree)]))
            if tree is before:
                return tree

    def _take(self, label: str) -> bool:
        if label in self._spared or label.startswith(self._spared_kinds):
            return False
        self.removed.add(label)
        return True

    def live_body(self, function: ast.FunctionDef, keep_effects: bool = True) -> list[ast.stmt]:
        """Without `keep_effects`, writes to inputs and to the module count only if the result reads them."""
        aliases = _aliases(function)
        visible = {a.arg for a in trees.every(ast.arg, function.args)}
        own = {n.id for n in trees.every(ast.Name, function) if not trees.is_load(n)} - visible
        captured = _captured(function)

        def matters(written: set[str], live: set[str]) -> bool:
            reached = {alias for name in written for alias in aliases.get(name, {name})}
            return bool(reached & (live | captured)) or (keep_effects and not reached <= own)

        def block(lines: Sequence[ast.stmt], live: set[str]) -> list[ast.stmt]:
            end = next((i + 1 for i, s in enumerate(lines) if isinstance(s, ast.Return)), len(lines))
            kept = [new for line in reversed(lines[:end]) if (new := visit(line, live))]
            return kept[::-1]

        def visit(line: ast.stmt, live: set[str]) -> ast.stmt | None:
            if isinstance(line, _COMPOUND):
                return compound(line, live)
            if isinstance(line, ast.Pass):
                return None
            defined = line.name if isinstance(line, ast.FunctionDef | ast.ClassDef) else None
            if defined and defined not in live | captured and self._take(f"{function.name}:{defined}"):
                return None
            bound, written = bound_names(line) - captured, written_names(line) | bound_names(line) & captured
            if isinstance(line, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr):
                opaque = isinstance(line, ast.Expr) and keep_effects and _is_opaque(line.value)
                opaque = opaque or any(isinstance(n, ast.Yield | ast.YieldFrom) for n in trees.walk(line))
                if not (bound & live or matters(written, live) or opaque):
                    if self._take(f"{function.name}:{sorted(bound | written)}"):
                        return None
                elif isinstance(line, ast.Assign) and _only_names(line) and bound and not bound & live:
                    line = ast.Expr(line.value) if self._take(f"{function.name}:{sorted(bound)}") else line
            elif isinstance(line, ast.Assert) and not keep_effects:
                return None
            live -= bound
            live |= _read(line)
            return line

        def compound(line: ast.If | ast.For | ast.While | ast.With, live: set[str]) -> ast.stmt | None:
            header = [c for c in trees.children(line) if not isinstance(c, ast.stmt)]
            inside = set(live)
            if isinstance(line, ast.For | ast.While):
                # What one iteration reads, an earlier one may have written. The trial runs take nothing.
                removed, count = set(self.removed), -1
                inside |= _read(line.test) if isinstance(line, ast.While) else set()
                while count != len(inside):
                    count, trial = len(inside), set(inside)
                    block(line.body, trial)
                    inside |= trial
                self.removed = removed
            otherwise = set(live)
            old_orelse = [] if isinstance(line, ast.With) else line.orelse
            body, orelse = block(line.body, inside), block(old_orelse, otherwise)
            if not body and not orelse and self._take(f"{function.name}:{type(line).__name__}"):
                return None
            live |= inside | otherwise | _read(*header)
            if (body or line.body) == line.body and orelse == old_orelse and (body or _is_empty(line.body)):
                return line
            return trees.changed(line, body=body or [ast.Pass()], orelse=orelse)

        return block(function.body, set()) or (function.body if _is_empty(function.body) else [ast.Pass()])

    def _handler_names(self, tree: ast.Module) -> ast.Module:
        named = (handler for handler in trees.every(ast.ExceptHandler, tree) if handler.name)
        idle = [h for h in named if all(node.id != h.name for node in trees.every(ast.Name, h))]
        return trees.edit(tree, {h: trees.changed(h, name=None) for h in idle if self._take(f"as:{h.name}")})

    def _parameters(self, tree: ast.Module) -> ast.Module:
        forward, calls = layout.forward(tree), layout.calls(tree)
        if forward is None or calls is None:
            return tree
        used = {n.id for n in trees.every(ast.Name, forward)}
        dead = [a.arg for a in forward.args.args[1:] if a.arg not in used]
        # Several paths refuse a model with no input at all.
        dead = dead[1:] if len(dead) == len(forward.args.args) - 1 else dead
        dead = [name for name in dead if self._take(f"parameter:{name}")]
        return without_inputs(tree, dead) if dead else tree

    def _members(self, tree: ast.Module) -> Iterator[ast.stmt]:
        owners = layout.classes(tree)
        inherits = any(trees.dotted(base) in owners for owner in owners.values() for base in owner.bases)
        subjects = {
            s: name for owner in owners.values() for s in _setup_lines(owner) if (name := _subject(s))
        }
        own, foreign = _mentions(tree, subjects)
        for owner in owners.values():
            mentioned = foreign.union(*own.values()) if inherits else foreign | own[owner]
            if any(trees.dotted(base).endswith("autograd.Function") for base in owner.bases):
                # torch calls these, and its `forward` has no attributes to set up.
                continue
            for line in _setup_lines(owner):
                if (
                    line in subjects
                    and subjects[line] not in mentioned
                    and self._take(f"attribute:{subjects[line]}")
                ):
                    yield line
            for method in (s for s in owner.body if isinstance(s, ast.FunctionDef)):
                if method.name == "__init__":
                    yield from _needless_seeds(method)
                if _is_unused(method, mentioned) and self._take(f"method:{owner.name}.{method.name}"):
                    yield method

    def _globals(self, tree: ast.Module) -> Iterator[ast.AST]:
        read = {line: {n.id for n in trees.every(ast.Name, line) if trees.is_load(n)} for line in tree.body}
        roots = _ROOTS | (set() if layout.function(tree, "get_model") else {"Model"})
        if any(own_operators.CALL.fullmatch(trees.callee(call)) for call in trees.every(ast.Call, tree)):
            # One of these registers the operator. A worker that has imported it once would not miss it.
            roots |= _imported_from_others(tree)
        for line in tree.body:
            used = roots.union(*(names for other, names in read.items() if other is not line))
            if isinstance(line, ast.Import | ast.ImportFrom):
                if isinstance(line, ast.ImportFrom) and line.module == "__future__":
                    continue
                names = {a: (a.asname or a.name).partition(".")[0] for a in line.names if a.name != "*"}
                dead = [a for a, name in names.items() if name not in used and self._take(f"global:{name}")]
                yield from [line] if len(dead) == len(line.names) else dead
                continue
            bound = {line.name} if isinstance(line, ast.FunctionDef | ast.ClassDef) else bound_names(line)
            empty = bound == {"get_init_inputs"} and ast.unparse(line).endswith(":\n    return []")
            if bound and (empty or not bound & used) and self._take(f"global:{sorted(bound)}"):
                yield line


def _imported_from_others(tree: ast.Module) -> set[str]:
    """The names that come from neither torch nor the standard library."""
    return {
        (alias.asname or alias.name).partition(".")[0]
        for line in tree.body
        if isinstance(line, ast.Import | ast.ImportFrom)
        for alias in line.names
        if (getattr(line, "module", "") or alias.name).partition(".")[0]
        not in {"torch", *sys.stdlib_module_names}
    }


def without_inputs(tree: ast.Module, names: Collection[str]) -> ast.Module:
    """Removes parameters of `forward`, and what the calls pass for them."""
    forward, calls = layout.forward(tree), layout.calls(tree)
    assert forward is not None and calls is not None
    gone = {i for i, a in enumerate(forward.args.args[1:]) if a.arg in names}
    kept = [
        layout.Call(
            tuple(value for i, value in enumerate(call.args) if i not in gone),
            tuple((key, value) for key, value in call.kwargs if key not in names),
        )
        for call in calls
    ]
    edits: dict[ast.AST, trees.Replacement] = {forward.args: without_parameters(forward.args, names)}
    for line in tree.body:
        if bound_names(line) == {"DYNAMIC_DIMS"} and isinstance(
            dims := getattr(line, "value", None), ast.Dict
        ):
            for key, value in zip(dims.keys, dims.values, strict=True):
                if isinstance(key, ast.Constant) and (key.value in names or key.value in gone):
                    edits |= {key: None, value: None}
                elif isinstance(key, ast.Constant) and isinstance(key.value, int):
                    edits[key] = ast.Constant(key.value - sum(i < key.value for i in gone))
    return layout.with_calls(trees.edit(tree, edits), kept)


def without_parameters(arguments: ast.arguments, names: Collection[str]) -> ast.arguments:
    defaults = dict(zip(reversed(arguments.args), reversed(arguments.defaults), strict=False))
    kept = [a for a in arguments.args if a.arg not in names]
    named = {
        a: d for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if a.arg not in names
    }
    return trees.changed(
        arguments,
        args=kept,
        defaults=[defaults[a] for a in kept if a in defaults],
        kwonlyargs=list(named),
        kw_defaults=list(named.values()),
    )


def _mentions(
    tree: ast.Module, subjects: Mapping[ast.stmt, str]
) -> tuple[dict[ast.stmt, set[str]], set[str]]:
    """The members that each definition names through `self`, and those named any other way."""
    about = {node: subject for line, subject in subjects.items() for node in trees.walk(line)}
    own: dict[ast.stmt, set[str]] = {line: set() for line in tree.body}
    foreign: set[str] = set()
    for line in tree.body:
        for node in trees.walk(line):
            if isinstance(node, ast.Attribute) and node.attr != about.get(node):
                is_own = isinstance(line, ast.ClassDef) and trees.dotted(node.value) == "self"
                (own[line] if is_own else foreign).add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in about:
                foreign.update(node.value.split("."))
    return own, foreign


def _is_unused(method: ast.FunctionDef, mentioned: Collection[str]) -> bool:
    if method.name != "__init__":
        return method.name not in (*mentioned, "forward") and not method.name.startswith("__")
    passes_arguments = any(call.args or call.keywords for call in trees.every(ast.Call, method))
    is_idle = _is_empty(method.body) or all(map(is_super_call, method.body))
    return len(method.args.args) == 1 and is_idle and not passes_arguments


def _is_empty(body: Sequence[ast.stmt]) -> bool:
    return len(body) == 1 and isinstance(body[0], ast.Pass)


def is_super_call(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and trees.last_name(line.value) == "__init__"


def _is_opaque(value: ast.expr) -> bool:
    """Whether a statement made of this call may do more than write to its first operand."""
    known = operations.operator(value) or trees.last_name(value) in vocabulary.CONTAINER_METHODS
    has_effect = trees.last_name(value) in ("manual_seed", *vocabulary.PYTHON_WRITES)
    return isinstance(value, ast.Call) and (not known or has_effect)


def _captured(function: ast.FunctionDef) -> set[str]:
    """The variables that code elsewhere may read at any time: inner functions, and all that see a global."""
    nodes = trees.walk(*function.body)
    inner = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda | ast.GeneratorExp)]
    declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    for node in inner:
        own = {a.arg for a in trees.every(ast.arg, node)} | {getattr(node, "name", "")}
        declared |= {n.id for n in trees.every(ast.Name, node) if trees.is_load(n)} - own
    return declared - {"self", "torch"}


def _only_names(line: ast.Assign) -> bool:
    return all(isinstance(target, ast.Name) for target in line.targets)


def _setup_lines(owner: ast.ClassDef) -> list[ast.stmt]:
    init = layout.function(owner, "__init__")
    is_module = layout.function(owner, "forward") or any(
        trees.dotted(b).endswith("Module") for b in owner.bases
    )
    declared = [s for s in owner.body if isinstance(s, ast.AnnAssign)]
    return [*declared, *(init.body if init else [])] if is_module else []


def _subject(line: ast.stmt) -> str | None:
    """The one attribute that a statement of `__init__` declares, sets or adjusts."""
    if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
        return line.target.id
    if isinstance(line, ast.Expr) and (registered := layout.registered_name(line.value)):
        return registered
    written = written_names(line) - {"torch"}
    name = written.pop() if len(written) == 1 else ""
    return name.removeprefix("self.") if name.startswith("self.") else None


def _needless_seeds(init: ast.FunctionDef) -> Iterator[ast.stmt]:
    seeds = [isinstance(s, ast.Expr) and trees.callee(s.value) == "torch.manual_seed" for s in init.body]
    yield from (
        line for line, seed, then in zip(init.body, seeds, [*seeds[1:], True], strict=True) if seed and then
    )


def variable(node: ast.AST) -> str | None:
    """The variable whose storage an expression may share: `x` for `x[0].t()`, `self.a` for `self.a.b`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"self.{node.attr}" if trees.dotted(node.value) == "self" else variable(node.value)
    shares = operations.operator(node) in vocabulary.MAY_ALIAS or operations.writes_in_place(node)
    first = operations.operands(node)[:1] if shares or isinstance(node, ast.Subscript) else []
    return variable(first[0]) if first else None


def _read(*roots: ast.AST) -> set[str]:
    nodes = trees.walk(*roots)
    names = {n.id for n in nodes if isinstance(n, ast.Name) and trees.is_load(n)}
    names |= {
        f"self.{n.attr}" for n in nodes if isinstance(n, ast.Attribute) and trees.dotted(n.value) == "self"
    }
    return (names | {trees.dotted(n.target) for n in nodes if isinstance(n, ast.AugAssign)}) - {"self"}


@trees.remembered
def bound_names(line: ast.stmt) -> set[str]:
    targets = (
        line.targets
        if isinstance(line, ast.Assign)
        else [line.target]
        if isinstance(line, ast.AnnAssign)
        else []
    )
    return {n.id for n in trees.every(ast.Name, *targets) if not trees.is_load(n)}


@trees.remembered
def written_names(line: ast.stmt) -> set[str]:
    """The variables whose contents a statement may change."""
    targets: list[ast.AST] = []
    for node in trees.walk(line):
        if not isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.AugAssign):
            continue
        if isinstance(node, ast.Attribute | ast.Subscript) and not trees.is_load(node):
            targets.append(node)
        elif isinstance(node, ast.Call) and (out := [k.value for k in node.keywords if k.arg == "out"]):
            targets += out
        elif operations.writes_in_place(node) or trees.last_name(node) in (
            "append",
            "extend",
            "pop",
            "insert",
        ):
            targets += operations.operands(node)[:1]
    if isinstance(line, ast.Expr) and (_is_opaque(line.value) or trees.last_name(line.value) in _LOADERS):
        targets += operations.operands(line.value)
    elif isinstance(line, ast.Expr) and trees.last_name(line.value) in vocabulary.CONTAINER_METHODS:
        targets += operations.operands(line.value)[:1]
    return {name for target in targets if (name := variable(target))}


def _aliases(function: ast.FunctionDef) -> dict[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for line in trees.walk(function):
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            value, names = line.value, set(bound_names(line))
        elif isinstance(line, ast.For):
            value, names = line.iter, {n.id for n in trees.every(ast.Name, line.target)}
        else:
            continue
        parts = trees.children(value) if isinstance(value, ast.Tuple | ast.List | ast.Dict) else [value]
        names |= {name for part in parts if (name := variable(part))}
        group = names.union(*(groups.get(name, ()) for name in names))
        groups |= dict.fromkeys(group, group)
    return groups
