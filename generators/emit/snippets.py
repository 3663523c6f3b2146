"""Writes a snippet: a few lines of Python with holes, which take a float tensor `$x` to a tensor `$y`.

A line such as `#init` starts a section. Text before the first one belongs to the calling function.

#top           definitions at the top of the file
#init          lines of the module's __init__
#methods       methods of the module
#inputs        new parameters of forward, as `$name = first ?? second`: the calls take these in turn
#before_call   lines of the hook that runs before each call, with `model` and `index`
#forward       lines of the calling function

A snippet is a form (see forms.py), with these holes:

$name          a name that nothing else in the file has
$op(t)         any operator, or a function that holds another snippet, on a tensor like `$x`
$plain(t)      a smooth elementwise operator that makes a new tensor, on any float tensor
$int  $float   a small number, drawn anew each time
$seen          Python values that must reach the result: a number or a list of them
$size  $like   in #inputs: a size that differs between calls, and a new tensor like `$x`
$Owner  $or    the module's class, and a `|` among alternatives
"""

from __future__ import annotations

import ast
import functools
import re
import textwrap
from collections.abc import Callable, Sequence

import torch

from torchtrip.generators.base.feature import FEATURES, feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import operands, operators, statements
from torchtrip.generators.program import graph_breaks, memory, names, printer
from torchtrip.generators.program.program import CallSetup, Input
from torchtrip.generators.program.recipes import Recipe
from torchtrip.generators.program.scope import Scope, Variable, is_like, is_ordinary

_SECTION = re.compile(r"^#(top|init|methods|inputs|before_call|forward)$", re.MULTILINE)
# These are filled once the snippet has been split into its sections.
_FILLED_LATER = ("op", "plain", "size", "like")
_OPERATOR = re.compile(r"\$(op|plain)\(([^()$]*)\)")
_OPERAND = "_operand"
_PLAIN = (
    *(("sin", "$t.sin()"), ("mul", "($t * 2)"), ("add", "($t + 1)"), ("tanh", "torch.tanh($t)")),
    *(("cos", "$t.cos()"), ("sigmoid", "$t.sigmoid()"), ("sub", "(1 - $t)"), ("silu", "F.silu($t)")),
)
# Around the places where rounding, division and the vector width change their answer.
_SIZES = (4, 6, 7, 8, 9, 12, 13, 16, 17, 24, 26, 33)
_MOST_CALLS = 8
# The features whose snippets may stand inside another's `$op`.
_NESTING: set[str] = set()


def family(
    name: str,
    odds: float,
    summary: str,
    *texts: str | Callable[[Scope], str],
    only: str = "dynamo",
    never: str = "export",
    nests: bool = True,
    ranks: tuple[int, int] = (0, 4),
) -> None:
    """Register a feature that writes one of these snippets. A function composes its snippet first.

    By default it is for torch.compile alone: strict export has Dynamo too, but can take no graph break.
    """

    def build(scope: Scope) -> None:
        x = operands.operand(scope, "f", ranks)
        text = scope.chooser.pick(texts)
        write(scope, text if isinstance(text, str) else text(scope), x)

    feature(name, odds, summary, weight=3, only=only, never=never)(build)
    if nests:
        _NESTING.add(name)


def joined(*parts: str) -> str:
    """One snippet from several, each of which starts in the calling function."""
    return "\n#forward\n".join(map(textwrap.dedent, parts))


def indent(text: str, levels: int = 1) -> str:
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * levels)


def write(scope: Scope, text: str, x: Variable) -> Variable:
    program = scope.program
    require(not scope.indent and program.remaining)
    x = x if x.name.isidentifier() else scope.bind(x.name, x.value)
    given = {"x": x.name, "y": scope.name(), "or": "|", **{hole: f"${hole}" for hole in _FILLED_LATER}}
    text = forms.expand(textwrap.dedent(text), scope.chooser, lambda hole: _fill(scope, hole, given))
    require(scope.is_entry or not re.search("^#(inputs|before_call)$", text, re.MULTILINE))
    require((scope.owner and not scope.pure) or not re.search("^#(init|methods)$", text, re.MULTILINE))
    spent = len(program.operators)
    sections = {name: _with_operators(scope, part, x, name) for name, part in _sections(text).items()}
    if len(program.operators) == spent:
        program.spend("add")
    _set_up(scope, sections, x)
    lines = _statements(sections["forward"])
    made = scope.trial("\n".join(lines))
    require(is_ordinary(made.get(given["y"])))
    _write_apart(scope, lines)
    y = scope.offer(given["y"], made[given["y"]])
    if y.value.is_inference() or (y.value.is_leaf and y.value.requires_grad):
        scope.journal.append(program.read_only, y.value)
    if "seen" in given:
        _show(scope, given["seen"], made[given["seen"]], y)
    return y


def _fill(scope: Scope, word: str, given: dict[str, str]) -> str:
    program = scope.program
    if word == "int":
        return str(scope.chooser.pick((1, 2, 3, 4, 0, 7)))
    if word == "float":
        return scope.chooser.pick(("0.5", "2.0", "1.5", "0.25", "3.0"))
    if word == "Owner":
        owner = operands.owner_of(scope)
        program.globals[owner.name] = type(owner.instance)
        return owner.name
    if word not in given:
        local = [*scope.taken, *(scope.owner.taken if scope.owner else ())]
        given[word] = names.plain(program, local, word)
        scope.journal.append(program.taken, given[word])
    return given[word]


def _sections(text: str) -> dict[str, str]:
    parts = ["forward", *_SECTION.split(text)]
    found: dict[str, str] = {}
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        found[name] = found.get(name, "") + part + "\n"
    return found


def _with_operators(scope: Scope, text: str, x: Variable, section: str) -> str:
    # Last first: where the program has little room left, the operators nearest the result get it.
    for match in reversed(list(_OPERATOR.finditer(text))):
        form = _any_operator(scope, x, section) if match[1] == "op" else None
        call = form.replace(_OPERAND, match[2]) if form else _plain_operator(scope).replace("$t", match[2])
        text = text[: match.start()] + call + text[match.end() :]
    return text


def _plain_operator(scope: Scope) -> str:
    name, form = scope.chooser.pick(_PLAIN)
    require(name not in scope.program.policy.options.disable)
    if scope.program.remaining:
        scope.program.spend(name)
    return form


def _any_operator(scope: Scope, x: Variable, section: str) -> str | None:
    program, chooser, found = scope.program, scope.chooser, []
    if not program.remaining or chooser.chance(0.3):
        return None
    inner = sorted(_NESTING & program.policy.on)
    if inner and scope.depth < 2 and program.remaining > 1 and chooser.chance(0.3):
        scope.journal.attempt(lambda: found.append(_nested(scope, x, chooser.pick(inner))), 2)
    else:
        scope.journal.attempt(lambda: found.append(_from_catalogue(scope, x, section == "forward")), 2)
    return found[0] if found else None


def _from_catalogue(scope: Scope, x: Variable, sees_locals: bool) -> str:
    if sees_locals:
        operand = scope.let(_OPERAND, x.value)
    else:
        scope = Scope(scope.program, None, scope, pure=True)
        operand = scope.offer(_OPERAND, x.value)
    text, value = operators.similar(scope, operand)
    # A snippet may write to the result, and a NaN would hide all that it adds.
    require(not memory.shares(value, [x.value, *(v.value for v in scope.tensors())]))
    require(value.isfinite().all())
    return f"({text})"


def _nested(scope: Scope, x: Variable, name: str) -> str:
    inner = scope.nested(None, [x], pure=True)
    statements.write(inner, FEATURES[name])
    result = inner.tensors()[0]
    require(is_like(result.value, x.value) and not memory.shares(result.value, [x.value]))
    require(inner.results() == [result])
    inner.write(f"return {result.name}")
    helper = names.plain(scope.program, scope.program.taken, "helper")
    scope.program.define(printer.function(helper, inner))
    return f"{helper}({_OPERAND})"


def _statements(text: str) -> list[str]:
    """Each statement laid out in the usual way, whatever stood on one line in the snippet."""
    return [_requoted(ast.unparse(line).strip("\n")) for line in ast.parse(text).body]


def _requoted(text: str) -> str:
    return "\n".join(line if '"' in line else line.replace("'", '"') for line in text.split("\n"))


def _set_up(scope: Scope, sections: dict[str, str], x: Variable) -> None:
    program = scope.program
    for definition in _statements(sections.get("top", "")):
        program.define(definition)
    for method in _statements(sections.get("methods", "")):
        operands.add_method(scope, re.findall(r"def (\w+)", method)[0], method)
    if "init" in sections:
        instance = operands.owner_of(scope).instance
        scope.journal.on_rejection(functools.partial(_forget, instance, _members(instance)))
        operands.initialize(scope, *_statements(sections["init"]))
        instance.train(program.has_tag("training"))
    for line in _statements(sections.get("before_call", "")):
        scope.journal.append(program.before_call, line)
    if "inputs" in sections:
        _add_inputs(scope, sections["inputs"].strip().split("\n"), x)


def _members(module: torch.nn.Module) -> set[str]:
    held = (*module.named_children(), *module.named_parameters("", False, False))
    return {*vars(module), *dict(held), *dict(module.named_buffers("", False, False))}


def _forget(module: torch.nn.Module, kept: set[str]) -> None:
    for name in _members(module) - kept:
        delattr(module, name)


def _add_inputs(scope: Scope, lines: Sequence[str], x: Variable) -> None:
    require(operands.has_room_for_input(scope))
    sizes = scope.chooser.shuffled(_SIZES)[:_MOST_CALLS]
    like = operands.arguments_like(scope, Recipe(tuple(x.value.shape), x.value.dtype))

    def argument(values: Sequence[str], setup: CallSetup) -> str:
        value = values[setup.index % len(values)].replace("$size", str(sizes[setup.index % _MOST_CALLS]))
        return re.sub(r"\$like", lambda _: like(setup), value)

    for line in filter(None, lines):
        name, _, source = line.partition(" = ")
        values = source.split(" ?? ")
        new = Input(name, functools.partial(argument, values))
        operands.add_input(scope, new, new.argument(CallSetup()) or "")
        scope.program.ask_for_calls(3 if "$size" in source else len(values))


def _write_apart(scope: Scope, lines: Sequence[str]) -> None:
    """A graph break or other statements may come in between, while the snippet's objects are alive."""
    gap = 0
    if len(lines) > 1 and scope.is_entry and scope.program.remaining and scope.chooser.chance(0.25):
        gap = scope.chooser.between(1, len(lines) - 1)
    broken = 0
    if len(lines) > 1 and scope.program.uses("graph-breaks", 0.6):
        broken = scope.chooser.between(1, len(lines) - 1)
    for at, statement in enumerate(lines):
        if at and at == broken:
            scope.write(*graph_breaks.statement(scope.program).split("\n"))
        # A mode that a call has switched on would reach those statements, which were not tried under it.
        if at and at == gap and not re.search(r"torch\.(set_|manual_seed)", "".join(lines)):
            scope.journal.attempt(lambda: statements.write_any(scope))
        scope.write(*filter(None, statement.split("\n")))


def _show(scope: Scope, name: str, seen: object, y: Variable) -> None:
    """Returned as it is, a value shows its Python type too."""
    is_number = isinstance(seen, int | float)
    are_numbers = isinstance(seen, list | tuple) and all(isinstance(item, int | float) for item in seen)
    can_return = scope.is_entry and not scope.program.has_tag("static")
    if can_return and (not (is_number or are_numbers) or scope.chooser.chance(0.6)):
        scope.offer(name, seen, sealed=True)
        return
    require(is_number or are_numbers)
    scope.let(name, seen)
    total = name if is_number else f"sum(i * j for i, j in enumerate({name}, 1))"
    scope.rebind(y, f"{y.name} + {total}")
