"""Rewrites a case and its `__main__` block as the flat script of a bug report. The caller must run it."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from keyword import iskeyword

from torchtrip.harness.reducer import layout, printing, trees

_ARGUMENTS = {"args", "kwargs"}
_TAKING_INPUTS = re.compile(
    r"args = (?:tuple\()?get_inputs\(\)\)?|args, kwargs = get_calls\(\)\[(?P<call>\d+)\]"
)
_UNWRAPPING = "getattr(model, '_orig_mod', model)"
_COMMENT = re.compile(r"(?m)^ *([^#\n]+?)(  # [^\"'\n]+)$")


def flat_script(source: str, as_function: bool) -> str:
    """With `as_function`, a module that has no state becomes a plain function."""
    tree = trees.parse(source)
    tree = trees.edit(tree, {line: _unguarded(line) for line in tree.body if layout.is_main_block(line)})
    for step in (_with_plain_hook, _with_named_errors, _unrolled, _with_inputs_in_place, _one_name_a_line):
        tree = _reparsed(step(tree))
    if as_function:
        tree = _reparsed(_as_function(tree))
    script = printing.show(_with_imports_first(_without_unread(tree)))
    script = re.sub(r"(?m)^    output = (.*)\n    return output$", r"    return \1", script)
    return _with_comments(
        script.replace("sum((y.sum() for y in output))", "sum(y.sum() for y in output)"), source
    )


def _reparsed(tree: ast.Module) -> ast.Module:
    """Each node that an edit has shared gets a copy of its own."""
    return trees.parse(ast.unparse(tree))


def _unguarded(block: ast.stmt) -> list[ast.stmt]:
    """A case shows a crash from a child process, so that it can exit 1. A person's script just crashes."""
    assert isinstance(block, ast.If)
    return [line for line in block.body if "sys.argv[1:] != ['child']" not in ast.unparse(line)]


def _with_plain_hook(tree: ast.Module) -> ast.Module:
    """An empty `before_call` only tells torchtrip to give each side its own globals."""
    if not (hook := layout.hook(tree)):
        return tree
    is_empty = isinstance(hook.body[0], ast.Pass)
    idle = ["before_call("] * is_empty + ["torch.set_grad_enabled(True)"] * ("grad" not in ast.unparse(hook))
    gone = [line for line in trees.every(ast.Expr, tree) if ast.unparse(line).startswith(tuple(idle))]
    # A compiled module passes on what is read and set.
    inner = (call for call in trees.every(ast.Call, tree) if ast.unparse(call) == _UNWRAPPING)
    edits = dict.fromkeys([*gone, *[hook] * is_empty])
    return trees.edit(tree, {**dict.fromkeys(inner, trees.name("model")), **edits})


def _with_named_errors(tree: ast.Module) -> ast.Module:
    """A handler that gives the name of one error must not give it for any other."""

    def rule(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.ExceptHandler(ast.Name("Exception"), _, [ast.Assign(_, ast.Constant(str(name)))]):
                return trees.changed(node, type=trees.name(name)) if name in vars(builtins) else None
        return None

    return trees.rewrite(tree, rule)


def _spelled_calls(tree: ast.Module) -> list[layout.Call]:
    """Empty unless each can be written as a call."""
    calls = layout.calls(tree) or []
    keywords = (name for call in calls for name, _ in call.kwargs)
    return calls if all(name.isidentifier() and not iskeyword(name) for name in keywords) else []


def _unrolled(tree: ast.Module) -> ast.Module:
    """Each call of `run` on a line of its own, and not an index into a list of them."""
    run = layout.function(tree, "run")
    match _spelled_calls(tree) and run and run.body:
        case [ast.For(ast.Name("call"), ast.List(numbers), body) as loop, *_]:
            if trees.every(ast.Try, loop) or len(numbers) > len(set(map(ast.unparse, numbers))):
                return tree
        case _:
            return tree
    lines: list[ast.stmt] = []
    for number in numbers:
        uses = [node for node in trees.every(ast.Name, loop) if node.id == "call"]
        for position, line in enumerate(trees.edit(loop, dict.fromkeys(uses, number)).body):
            # The inputs of all calls are drawn in this order after one seed.
            if lines and not position and trees.callee(getattr(line, "value", None)) == "torch.manual_seed":
                continue
            is_unread = number is not numbers[-1] and ast.unparse(line).startswith("output = ")
            is_last = position == len(body) - 1
            lines.append(
                ast.Expr(line.value) if is_unread and is_last and isinstance(line, ast.Assign) else line
            )
    return trees.edit(tree, {loop: lines})


def _with_inputs_in_place(tree: ast.Module) -> ast.Module:
    calls, maker, forward = _spelled_calls(tree), layout.input_function(tree), layout.forward(tree)
    if not (calls and maker):
        return tree
    setup = maker.body[:-1]
    own = [line for line in tree.body if not isinstance(line, ast.ClassDef | ast.FunctionDef)]
    taken = {node.id for node in trees.every(ast.Name, *own, *setup) if not trees.is_load(node)}
    taken |= {line.name for line in tree.body if isinstance(line, ast.ClassDef | ast.FunctionDef)}
    # What a comprehension binds stays inside it.
    taken -= {trees.dotted(loop.target) for loop in trees.every(ast.comprehension, *own)}
    declared = [each.arg for each in forward.args.args[1:]] if forward else []

    def block(lines: list[ast.stmt]) -> list[ast.stmt]:
        for at, line in enumerate(lines):
            if found := _TAKING_INPUTS.fullmatch(ast.unparse(line)):
                rest = [each for each in lines[at + 1 :] if ast.unparse(each) != "args = tuple(args)"]
                ends = (n for n, each in enumerate(rest) if _TAKING_INPUTS.fullmatch(ast.unparse(each)))
                end = next(ends, len(rest))
                users = _given(calls[int(found["call"] or 0)], rest[:end], declared, set(taken))
                return [*lines[:at], *setup, *users, *block(rest[end:])]
        return lines

    if not setup:
        spread = (x for x in trees.every(ast.Starred, tree) if ast.unparse(x) == "*get_inputs()")
        tree = trees.edit(tree, dict.fromkeys(spread, calls[0].args))
    owners = [node for node in trees.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef | ast.For)]
    # What follows a loop may read the arguments of its last turn.
    returns = trees.every(ast.Return, *filter(None, [layout.function(tree, "run")]))
    if any(node.id in _ARGUMENTS for node in trees.every(ast.Name, *returns)):
        owners = [each for each in owners if not isinstance(each, ast.For)]
    return trees.edit(tree, {each: trees.changed(each, body=block(each.body)) for each in owners})


def _given(call: layout.Call, lines: list[ast.stmt], declared: list[str], taken: set[str]) -> list[ast.stmt]:
    """These lines, with the values of the call where they read `args` and `kwargs`."""
    names = [node for node in trees.every(ast.Name, *lines) if node.id in _ARGUMENTS]
    is_rebound = any(each.arg in _ARGUMENTS for each in trees.every(ast.arg, *lines))
    if is_rebound or not all(map(trees.is_load, names)) or len(call.args) > len(declared):
        made = [trees.assign(trees.name("args"), ast.Tuple(list(call.args), ast.Load()))]
        made += [trees.assign(trees.name("kwargs"), call.keywords)] * any(n.id == "kwargs" for n in names)
        return [*made, *lines]
    made = []
    if sum(node.id == "args" for node in names) > 1:
        given = [*zip(declared, call.args, strict=False), *call.kwargs]
        variables = [trees.name(trees.fresh(name, taken)) for name, _ in given]
        made = [trees.assign(each, value) for each, (_, value) in zip(variables, given, strict=True)]
        keywords = zip((name for name, _ in call.kwargs), variables[len(call.args) :], strict=True)
        call = layout.Call(tuple(variables[: len(call.args)]), tuple(keywords))
    edits: dict[ast.AST, trees.Replacement] = {}
    for node in trees.walk(*lines):
        match node:
            case ast.Starred(ast.Name("args")):
                edits[node] = call.args
            case ast.Starred(
                ast.GeneratorExp(item, [ast.comprehension(ast.Name(each), ast.Name("args"), [])])
            ):
                uses = [use for use in trees.every(ast.Name, item) if use.id == each]
                texts = (ast.unparse(trees.edit(item, dict.fromkeys(uses, value))) for value in call.args)
                edits[node] = list(map(trees.expression, texts))
            case ast.keyword(None, ast.Name("kwargs")):
                edits[node] = [ast.keyword(name, value) for name, value in call.kwargs]
            case ast.Subscript(ast.Name("args"), ast.Constant(int(index))):
                edits[node] = call.args[index]
            case ast.Name("args"):
                edits[node] = ast.Tuple(list(call.args), ast.Load())
            case ast.Name("kwargs"):
                edits[node] = call.keywords
    return [*made, *(trees.edit(line, edits) for line in lines)]


def _one_name_a_line(tree: ast.Module) -> ast.Module:
    def split(line: ast.stmt) -> list[ast.stmt]:
        match line:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                return list(map(trees.assign, targets, values))
        return [line]

    return trees.changed(tree, body=[each for line in tree.body for each in split(line)])


def _as_function(tree: ast.Module) -> ast.Module:
    model, forward, used = layout.model_class(tree), layout.forward(tree), trees.identifiers(tree)
    if not (model and forward and model.body == [forward] and used.isdisjoint(("f", "super", layout.HOOK))):
        return tree
    if any(node.id == "self" for node in trees.every(ast.Name, forward)):
        return tree
    parameters = trees.changed(forward.args, args=forward.args.args[1:])
    lines: list[ast.stmt] = []
    now: dict[str, str] = {}
    for line in tree.body:
        target = trees.dotted(line.targets[0]) if isinstance(line, ast.Assign) else ""
        if line is model:
            lines.append(trees.changed(forward, name="f", args=parameters))
        elif target and re.fullmatch(r"\w+ = Model\(\)\.(eval|train)\(\)", ast.unparse(line)):
            now[target] = "f"
        elif isinstance(line, ast.FunctionDef | ast.ClassDef):
            lines.append(line)
        else:
            after = now | {target: "compiled"} if target in now else now
            nodes = (node for node in trees.every(ast.Name, line) if node.id in now)
            names = {node: trees.name((now if trees.is_load(node) else after)[node.id]) for node in nodes}
            lines.append(trees.edit(line, names))
            now = after
    return trees.changed(tree, body=lines)


def _without_unread(tree: ast.Module) -> ast.Module:
    """What only torchtrip reads, and the imports that only the dropped lines needed."""

    def is_read(line: ast.stmt) -> bool:
        others = {
            node.id for node in trees.every(ast.Name, *(each for each in tree.body if each is not line))
        }
        match line:
            case ast.FunctionDef(name) if name in layout.INPUT_FUNCTIONS:
                return name in others
            case ast.Assign([ast.Name(name)]) if name in layout.SETTINGS:
                return name in others
            case ast.Import([ast.alias(name, other)]) if other or name in sys.stdlib_module_names:
                return (other or name) in others
            case ast.Import([ast.alias(name)]) if name.startswith("torch."):
                return ast.unparse(tree).count(name) > 1
        return True

    return trees.changed(tree, body=list(filter(is_read, tree.body)))


def _with_imports_first(tree: ast.Module) -> ast.Module:
    """In their order, with the settings of the environment that a later import reads."""
    first: dict[str, ast.stmt] = {}
    rest = []
    for line in tree.body:
        text = ast.unparse(line)
        if isinstance(line, ast.Import | ast.ImportFrom) or text.startswith("os.environ"):
            first.setdefault(text, line)
        else:
            rest.append(line)
    standard = [first.pop(text) for text in [*first] if text.split()[-1] in sys.stdlib_module_names]
    return trees.changed(tree, body=[*standard, *first.values(), *rest])


def _with_comments(script: str, source: str) -> str:
    def bare(code: str) -> str:
        return re.sub(r"[\s'\"]", "", code)

    comments = {bare(code): comment for code, comment in _COMMENT.findall(source)}
    return "".join(f"{line}{comments.get(bare(line), '')}\n" for line in script.splitlines())
