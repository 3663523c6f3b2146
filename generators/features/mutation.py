"""In-place operators, indexing, and the state of a module."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue.op_template import MAX_RANK
from torchtrip.generators.emit import operands, operators, spelling, subscripts, writes
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program import memory, recipes
from torchtrip.generators.program.recipes import Recipe, kind
from torchtrip.generators.program.scope import Scope, Variable, is_ordinary

_SOME = (1, 5)
_VIEWS = (
    ("view", "$x.view($shape)"),
    ("transpose", "$x.transpose($dim, $dim2)"),
    ("select", "$x.select($dim, $at)"),
    ("narrow", "$x.narrow($dim, 0, $k)"),
    ("unsqueeze", "$x.unsqueeze($dim)"),
    ("diagonal", "$x.diagonal({|1})"),
    ("expand", "$x.expand($expansion)"),
    ("unfold", "$x.unfold($dim, $k, {1|2})"),
    ("chunk", "$x.chunk(2, $dim)[{0|-1}]"),
    ("unbind", "$x.unbind($dim)[$at]"),
    ("detach", "$x.detach()"),
    ("permute", "$x.permute($permutation)"),
)
# These give a view or a copy, as the strides and dtype of their operand allow.
_MAYBE_VIEWS = (
    ("reshape", "$x.reshape($shape)"),
    ("flatten", "$x.flatten()"),
    ("contiguous", "$x.contiguous()"),
    ("float", "$x.float()"),
    ("dropout", "F.dropout($x, training=False)"),
)
_RESHAPES = (
    ("unsqueeze", "$x.unsqueeze_($dim)"),
    ("squeeze", "$x.squeeze_($dim)"),
    ("transpose", "$x.transpose_($dim, $dim2)"),
)


@feature("in-place", 0.3, weight=2.5)
def in_place(scope: Scope) -> None:
    """In-place forms of operators, and those that have no other form, with aliases read afterwards."""
    writes.write(scope, writes.target(scope))


@feature("view-writes", 0.18, weight=2, size=2)
def view_write(scope: Scope) -> None:
    """Writes through views, also expanded and overlapping ones, whose base is read afterwards."""
    view = writes.target(scope)
    for _ in range(1 + (scope.program.remaining > 2 and scope.chooser.chance(0.4))):
        if scope.chooser.chance(0.3):
            scope.program.spend("getitem")
            text = f"{view.name}[{subscripts.basic(scope, view)}]"
        else:
            forms = _VIEWS if scope.program.has_tag("foreign") else _VIEWS + _MAYBE_VIEWS
            text = operators.call(scope, *scope.chooser.pick(forms), view)
        view = scope.bind(text) if scope.chooser.chance(0.6) else scope.peek(text)
    if view.value.dim() and scope.chooser.chance(0.3):
        _assign_item(scope, view)
    else:
        writes.write(scope, view)


@feature("in-place-reshapes", 0.03, size=2, never="portable")
def in_place_reshape(scope: Scope) -> None:
    """unsqueeze_, squeeze_ and transpose_, which change a tensor's shape under its other names."""
    x = operands.operand(scope)
    result = scope.bind(*operators.similar(scope, x))
    require(not memory.shares(result.value, [x.value]))
    writes.commit(scope, operators.call(scope, *scope.chooser.pick(_RESHAPES), result), result)


@feature("out", 0.08, weight=1.5, never="portable")
def out_argument(scope: Scope) -> None:
    """The out= forms of operators, into a new tensor or over an old one."""
    template = operators.draw_template(scope)
    require("o" in template.scripts and not template.call and "static" not in template.never)
    x = operators.operand_for(scope, template)
    scope.program.spend(template.name)
    text = Holes(scope, x).expand(template.form)
    call, value = spelling.parse(text, scope.program), scope.evaluate(text)
    if call is None or call.module == "F" or not is_ordinary(value):
        raise Reject
    read = [v.value for v in scope.tensors() if v.name in text]
    old = [
        v
        for v in scope.tensors()
        if (v.value.shape, v.value.dtype) == (value.shape, value.dtype)
        and scope.is_writable(v.value)
        and not (memory.shares(v.value, read) or memory.overlaps_itself(v.value))
    ]
    if old and scope.chooser.chance(0.6):
        out = scope.choose(old)
    elif value.shape == x.value.shape and value.dtype == x.value.dtype:
        out = scope.bind(f"torch.zeros_like({x.name})")
    else:
        require(not any(map(scope.program.policy.varies, value.shape)))
        out = scope.bind(f"torch.zeros({list(value.shape)}, dtype={value.dtype}{operands.device(scope)})")
    writes.commit(scope, call.function(f"out={out.name}"), out)


@feature("indexing", 0.2, weight=2)
def index_read(scope: Scope) -> None:
    """Basic, advanced and mask indexing, with duplicate and negative indices."""
    x = operands.operand(scope, ranks=(0, MAX_RANK) if scope.chooser.chance(0.1) else _SOME)
    scope.program.spend("getitem")
    if not scope.program.has_tag("static portable") and scope.chooser.chance(0.1):
        scope.bind(Holes(scope, x).expand("$x[$mask]"), sealed=True)
    elif x.value.dim() and scope.chooser.chance(0.45):
        scope.bind(f"{x.name}[{subscripts.advanced(scope, x, distinct=False)}]")
    else:
        scope.bind(f"{x.name}[{subscripts.basic(scope, x)}]")


@feature("index-writes", 0.18, weight=2)
def index_write(scope: Scope) -> None:
    """Assignment and augmented assignment to slices, positions and masks."""
    _assign_item(scope, writes.target(scope, _SOME))


def _assign_item(scope: Scope, x: Variable) -> None:
    chooser = scope.chooser
    scope.program.spend("setitem")
    holes = Holes(scope, x, x.value)
    if not memory.overlaps_itself(x.value) and chooser.chance(0.15):
        writes.commit(scope, holes.expand("$x[$mask] = {$fill|$element}"), x)
        return
    is_basic = memory.overlaps_itself(x.value) or chooser.chance(0.65)
    subscript = subscripts.basic(scope, x) if is_basic else subscripts.advanced(scope, x, distinct=True)
    part = scope.peek(f"{x.name}[{subscript}]")
    require(not memory.overlaps_itself(part.value))
    holes = Holes(scope, part, x.value)
    operator = chooser.pick(("+=", "*=", "-=")) if scope.program.uses("augmented-assignment", 0.4) else "="
    writes.commit(scope, holes.expand(f"$x {operator} {{$fill|$same|$element}}"), x)


@feature("buffer-updates", 0.14, weight=2, size=2, never="portable convert")
def buffer_update(scope: Scope) -> None:
    """Buffers that are written in place, assigned to, or rebound, and so differ between calls."""
    program, chooser = scope.program, scope.chooser
    require(not scope.pure)
    x = operands.operand(scope, "if")
    whole = not any(map(program.policy.varies, x.value.shape))
    recipe = Recipe(tuple(x.value.shape) if whole else (), x.value.dtype)
    buffer = scope.peek(operands.attribute(scope, "state", recipes.source(recipe, chooser), buffer=True))
    scope.journal.append(program.state, buffer.value)
    news = x.name + (".detach()" if x.value.requires_grad else "") + ("" if whole else ".amax()")
    if reads_first := chooser.chance(0.5):
        _read_state(scope, x, buffer)
    style = chooser.below(4)
    if style == 0:
        writes.write(scope, buffer)
    elif style == 1:
        name, symbol = chooser.pick((("add", "+"), ("mul", "*"), ("sub", "-")))
        program.spend(name)
        scope.run(f"{buffer.name} {symbol}= {news}")
    elif style == 2:
        name, form = chooser.pick(
            (("add", "$x + $news"), ("maximum", "torch.maximum($x, $news)"), ("sub", "$news - $x"))
        )
        scope.run(f"{buffer.name} = {operators.call(scope, name, form, buffer, news=news)}")
    else:
        text, value = operators.similar(scope, buffer)
        require(not value.requires_grad and not memory.shares(value, [v.value for v in scope.tensors()]))
        scope.run(f"{buffer.name} = {text}")
    buffer = scope.peek(buffer.name)
    scope.journal.append(program.state, buffer.value)
    if not reads_first:
        _read_state(scope, x, buffer)


def _read_state(scope: Scope, x: Variable, state: Variable) -> None:
    """A backward that saved the state itself would find it changed. It may save what is computed from it."""
    name, form = "add", "$x + $state"
    if kind(x.value.dtype) == "f" and scope.chooser.chance(0.7):
        name, form = "mul", "$x * {($state + 0.5)|($state * 2)|$state.clone()|$state.sigmoid()}"
    scope.bind(operators.call(scope, name, form, x, state=state.name))


@feature("attribute-updates", 0.1, never="traced static")
def attribute_update(scope: Scope) -> None:
    """Counters, flags and lists that a module keeps in plain attributes."""
    require(not scope.pure)
    x = operands.operand(scope)
    role, start, update, read = scope.chooser.pick(
        (
            ("calls", "0", "@ += 1", "@"),
            ("gain", "1.0", "@ = @ * -0.5", "@"),
            ("toggle", "False", "@ = not @", "(2 if @ else 3)"),
            ("history", "[1]", f"@.append({x.name}.dim())", "len(@)"),
            ("counts", "[1, 2]", "@[0] += @[1]", "@[0]"),
            ("table", '{"calls": 1}', '@["calls"] += 1', '@["calls"]'),
        )
    )
    name = operands.attribute(scope, role, start)
    use = operators.call(scope, "mul", "$x * $value", x, value=read.replace("@", name))
    if scope.chooser.chance(0.5):
        scope.bind(use)
        scope.run(update.replace("@", name))
    else:
        scope.run(update.replace("@", name))
        scope.bind(use)
