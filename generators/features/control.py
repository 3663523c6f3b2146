"""Branches, loops and Python's own arithmetic."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature, trait
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import arithmetic, operands, operators, spelling, steps, writes
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.features.basics import CONSTANTS
from torchtrip.generators.program import memory, printer
from torchtrip.generators.program import names as naming
from torchtrip.generators.program.scope import Scope, Variable

trait("value-branches", 0.35, "Conditions on the values in tensors.", never="traced static")
trait("break", 0.5, "break and continue in loops.")
trait("early-return", 0.4, "Functions that return from inside a branch.")
trait(
    "scalar-inputs", 0.4, "int, float and bool arguments, which later calls change.", never="traced portable"
)

_NUMBER_USES = (
    ("mul", "$x * $value"),
    ("add", "$x + $value"),
    ("sub", "$value - $x"),
    ("add", "torch.add($x, $x, alpha=$value)"),
    ("full_like", "torch.full_like($x, $value, dtype=torch.float32)"),
    ("clamp", "$x.clamp(max=$value)"),
    ("mul", "$value * $x"),
)


@feature("if", 0.12, weight=1.5, boost="script")
def branch(scope: Scope) -> None:
    """if, elif, else and conditional expressions, on sizes, attributes and arguments."""
    x = steps.carried(scope)
    if scope.program.remaining > 1 and scope.chooser.chance(0.2):
        (yes, value), (no, _) = operators.similar(scope, x), operators.similar(scope, x)
        scope.rebind(x, f"{yes} if {steps.condition(scope)} else {no}", value)
        return
    with scope.block(f"if {steps.condition(scope)}:"):
        steps.body(scope, x)
    for keyword, odds in (("elif", 0.2), ("else", 0.6)):
        if scope.program.remaining and scope.chooser.chance(odds):
            with scope.block(f"elif {steps.condition(scope)}:" if keyword == "elif" else "else:"):
                steps.body(scope, x)


def _leave_early(scope: Scope, counter: str) -> None:
    if scope.program.uses("break", 0.6):
        test = scope.chooser.pick((f"{counter} == 1", f"{counter} % 2 == 0", f"{counter} > 1", ""))
        with scope.block(f"if {test or steps.condition(scope)}:"):
            scope.write(scope.chooser.pick(("break", "continue")))


def _use_counter(scope: Scope, x: Variable, counter: str) -> None:
    if scope.program.remaining and scope.chooser.chance(0.5):
        name, form = scope.chooser.pick(_NUMBER_USES)
        scope.rebind(x, operators.call(scope, name, form, x, value=counter))


def counted_loop(scope: Scope) -> str:
    """The header of a loop over `i`."""
    sizes = [f"{v.name}.size(0)" for v in scope.tensors() if v.value.dim() and len(v.value) <= 5]
    counts = ("3", "2", "1", "4", "1, 3", "2, -1, -1", "0, 5, 2", "0", *sizes[:2] * 2)
    scope.let("i", 1)
    return f"for i in range({scope.chooser.pick(counts)}):"


@feature("for", 0.12, weight=1.5, never="convert", boost="script")
def for_loop(scope: Scope) -> None:
    """for over ranges, lists, enumerate, zip and the rows of a tensor."""
    chooser, x = scope.chooser, steps.carried(scope)
    if x.value.dim() and len(x.value) and chooser.chance(0.3):
        _over_templates(scope, x)
        return
    header = counted_loop(scope)
    if chooser.chance(0.25):
        lists = (
            "i in [2, -1, 3]",
            "i, j in enumerate([4, 2])",
            "j, i in zip([1, 2], [3, 0, 5])",
            "i in (1, 2)",
        )
        header = f"for {chooser.pick(lists)}:"
    with scope.block(header):
        # TorchScript unrolls a loop over a tuple, which then cannot be left.
        if not header.endswith("(1, 2):"):
            _leave_early(scope, "i")
        steps.body(scope, x)
        _use_counter(scope, x, "i")


def _over_templates(scope: Scope, x: Variable) -> None:
    require(len(x.value) <= 6)
    if scope.is_writable(x.value) and not memory.overlaps_itself(x.value) and scope.chooser.chance(0.5):
        scope.let("i", 0)
        with scope.block(f"for i in range({x.name}.size(0)):"):
            writes.write(scope, scope.peek(f"{x.name}[i]"))
        return
    total = scope.bind(f"torch.zeros_like({x.name}[0])")
    template = scope.let(scope.name("template"), x.value[0])
    with scope.block(f"for {template.name} in {x.name}:"):
        scope.rebind(total, operators.call(scope, "add", "$x + $template", total, template=template.name))
        if scope.program.remaining:
            steps.step(scope, total)


@feature("while", 0.05, never="convert", boost="script")
def while_loop(scope: Scope) -> None:
    """while, with a counter that bounds it."""
    x, counter = steps.carried(scope), scope.name("count")
    start, test, advance = scope.chooser.pick(
        (("0", "< 3", "+= 1"), ("3", "> 0", "-= 1"), ("1", "<= 4", "*= 2"))
    )
    scope.run(f"{counter} = {start}")
    also = f" and {spelling.atom(steps.condition(scope))}" if scope.chooser.chance(0.3) else ""
    with scope.block(f"while {counter} {test}{also}:"):
        scope.run(f"{counter} {advance}")
        _leave_early(scope, counter)
        steps.body(scope, x)
        _use_counter(scope, x, counter)


def _is_own(scope: Scope, x: Variable) -> bool:
    return scope.is_writable(x.value) and not (scope.has_alias(x) or memory.overlaps_itself(x.value))


@feature("swaps", 0.07, weight=1.5, size=2, never="convert", boost="script")
def swap(scope: Scope) -> None:
    """Tuple assignments that permute variables, in loops and branches, while one of them is updated."""
    chooser, x = scope.chooser, operands.operand(scope, "if")
    count = min(chooser.between(2, 3), scope.program.remaining - 1)
    require(count > 1)
    name, form = chooser.pick(CONSTANTS)
    start = Holes(scope, x).expand(form) if chooser.chance(0.6) else ""
    group = []
    for _ in range(count):
        if start:
            scope.program.spend(name)
        group.append(scope.bind(start or operators.similar(scope, x)[0]))
    order = [variable.name for variable in group]
    turn = chooser.between(1, count - 1)
    permutation = f"{', '.join(order)} = {', '.join(order[turn:] + order[:turn])}"
    with scope.block(counted_loop(scope) if chooser.chance(0.8) else f"if {steps.condition(scope)}:"):
        swaps_first = chooser.chance(0.5)
        if swaps_first:
            scope.write(permutation)
        # The permutation is not run here, and may bring any of them to the write.
        if chooser.chance(0.6) and all(_is_own(scope, variable) for variable in group):
            writes.write(scope, group[0])
        else:
            steps.assign(scope, group[0])
        if not swaps_first:
            scope.write(permutation)
    for variable in group:
        scope.journal.assign(variable, "read", False)


@feature("arithmetic", 0.16, weight=2, boost="script")
def python_arithmetic(scope: Scope) -> None:
    """Builtins and arithmetic on ints, floats, bools and sizes, with negative and zero operands."""
    chooser, x = scope.chooser, operands.operand(scope)
    kind = chooser.pick("iiiffb" if scope.program.has_tag("script") else "iif")
    text = arithmetic.expression(scope, kind, chooser.between(1, 2))
    if chooser.chance(0.5):
        number = scope.offer(scope.name({"i": "k", "f": "factor", "b": "done"}[kind]), scope.evaluate(text))
        scope.write(f"{number.name} = {text}")
        text = number.name
        if kind != "b" and scope.program.uses("augmented-assignment", 0.25):
            scope.run(f"{text} {chooser.pick('+*-%')}= {arithmetic.expression(scope, kind, 0)}")
    if kind == "b":
        scope.bind(operators.call(scope, "mul", "$x * (2 if $value else -1)", x, value=text))
    else:
        scope.bind(operators.call(scope, *chooser.pick(_NUMBER_USES), x, value=spelling.atom(text)))
    if scope.is_entry and text.isidentifier() and scope.program.has_tag("script") and chooser.chance(0.5):
        # Returned as it is, a number shows its Python type.
        scope.offer(text, scope.evaluate(text), sealed=True)


@feature("strings", 0.04, only="script dynamo", never="convert", boost="save")
def string_methods(scope: Scope) -> None:
    """String constants and their methods."""
    x, chooser = operands.operand(scope), scope.chooser
    text = chooser.pick((*naming.keys(scope.program, 1), '" Conv 2d "', '"a,b,,c"', '"größe"'))
    if scope.owner and chooser.chance(0.5):
        text = operands.attribute(scope, "label", text)
    value = Holes(scope, x, text=text).expand(
        '{len($text{|.upper()|.strip()|.split()|.split(",")|.replace("s", "")|[1:]|[::2]|.zfill(9)})'
        '|$text.{find|rfind|count}({"s"|""|"e"})|int($text.{isalpha|islower|isspace|isidentifier}())'
        '|int($text {==|<} "last")|len(str($float))|ord(($text + "x")[0])}'
    )
    scope.bind(operators.call(scope, "add", "$x + $value", x, value=value))


@feature("exceptions", 0.05, only="script")
def guard(scope: Scope) -> None:
    """assert and raise, which a later call may trip."""
    operands.operand(scope)
    test = arithmetic.boolean(scope)
    holds = scope.evaluate(test)
    if scope.chooser.chance(0.5):
        scope.write(f'assert {test if holds else "not " + spelling.atom(test)}, "unexpected input"')
    else:
        with scope.block(f"if {'not ' + spelling.atom(test) if holds else test}:"):
            scope.write('raise ValueError("unexpected input")')
    operators.apply(scope, operators.draw_template(scope))


@feature("grad-modes", 0.04, never="lite traced portable convert")
def no_grad_block(scope: Scope) -> None:
    """A `with torch.no_grad()` block."""
    x = steps.carried(scope)
    with scope.block("with torch.no_grad():"):
        steps.assign(scope, x)


@feature("cond", 0.08, size=2, only="export")
def functional_branch(scope: Scope) -> None:
    """torch.cond, the branch on values that export can keep."""
    program, x = scope.program, operands.operand(scope, "f")
    require(scope.is_entry and not x.value.requires_grad and x.value.is_contiguous())
    branches = []
    for stem in ("if_true", "if_false"):
        inner = scope.nested(None, [x], pure=True)
        text, value = operators.similar(inner, inner.parameters[0])
        # The branches must return new tensors with the same strides.
        require(value.is_contiguous() and not memory.shares(value, [x.value]))
        inner.write(f"return {text}")
        branches.append(naming.fresh(program, program.taken, stem))
        program.define(printer.function(branches[-1], inner))
    test = Holes(scope, x).expand("{$x.sum() > 0|($x < 1).all()}")
    scope.bind(f"torch.cond({test}, {', '.join(branches)}, ({x.name},))")
