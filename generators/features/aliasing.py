"""Memory under two names: inputs that overlap, tied buffers, and parameters that forward writes."""

from __future__ import annotations

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.catalogue import forms
from torchtrip.generators.emit import operands, operators, subscripts, writes
from torchtrip.generators.program import names
from torchtrip.generators.program.program import CallSetup, Input
from torchtrip.generators.program.scope import Scope, Variable

# Two views of a matrix @ with at least four rows.
_VIEWS = (
    *[("@", "@")] * 3,
    ("@", "@{[1:]|[2:]|[1]|[-1]|[:, 1:]|[:, 0]|[::2]|.t()|.view(-1)|.detach()}"),
    ("@", "@{[1:]|[2:]|[:2]|[1:3]}"),
    ("@[:-1]", "@[1:]"),
    ("@[:2]", "@[2:4]"),
    ("@[::2]", "@[1::2]"),
    ("@[1]", "@[:, 1]"),
    ("@[1:]", "@[1:]"),
)


def _matrix(scope: Scope) -> str:
    return f"torch.randn({scope.chooser.pick((4, 4, 6))}, {scope.chooser.pick((2, 3, 4))})"


def _views(scope: Scope) -> list[str]:
    return scope.chooser.shuffled(forms.expand(view, scope.chooser) for view in scope.chooser.pick(_VIEWS))


def _read(scope: Scope, x: Variable) -> None:
    if x.value.dim() and scope.chooser.chance(0.3):
        scope.program.spend("getitem")
        scope.bind(f"{x.name}[{subscripts.basic(scope, x)}]")
    else:
        scope.bind(*operators.similar(scope, x))


def _write_one_and_read_the_other(scope: Scope, one: Variable, other: Variable) -> None:
    if scope.program.remaining > 2 and scope.chooser.chance(0.4):
        _read(scope, other)
    writes.write(scope, one)
    if scope.program.remaining > 1 and scope.chooser.chance(0.3):
        writes.write(scope, other)
    _read(scope, scope.chooser.pick((other, other, other, one)))


@feature("aliased-inputs", 0.1, weight=3, size=2, only="compile")
def aliased_inputs(scope: Scope) -> None:
    """Inputs that are one tensor or overlap, on every call or only on some, and writes to them."""
    program, chooser = scope.program, scope.chooser
    require(operands.has_room_for_input(scope))
    base, matrix, views = names.plain(program, program.taken, "base"), _matrix(scope), _views(scope)
    sandbox.execute(f"{base} = {matrix}", program.globals)
    scope.journal.append(program.shared, f"{base} = {matrix}")
    sharing = chooser.pick(((True,), (True,), (False, True), (True, False)))
    program.ask_for_calls(len(sharing))
    pair = []
    for view in views:

        def argument(setup: CallSetup, view: str = view) -> str:
            return view.replace("@", base if sharing[setup.index % len(sharing)] else matrix)

        # Here they always overlap, so that no later statement reads one while it writes the other.
        pair.append(
            operands.add_input(scope, Input(scope.name(names.INPUTS), argument), view.replace("@", base))
        )
        scope.journal.append(scope.variables, pair[-1])
    if chooser.chance(0.2):
        scope.bind(operators.call(scope, "add", "$x + ($x is $other)", pair[0], other=pair[1].name))
        _read(scope, pair[1])
    else:
        _write_one_and_read_the_other(scope, *pair)


@feature("tied-buffers", 0.05, weight=3, size=2, only="compile export", never="portable convert")
def tied_buffers(scope: Scope) -> None:
    """One buffer under two names, or a view of it, written through one and read through the other."""
    require(not scope.pure)
    operands.operand(scope)
    first = operands.attribute(scope, "state", _matrix(scope), buffer=True)
    # A saved program does not promise to keep views of one buffer together.
    whole = scope.program.has_tag("export") or scope.chooser.chance(0.5)
    view = first if whole else forms.expand(_VIEWS[3][1], scope.chooser).replace("@", first)
    is_buffer = scope.program.has_tag("export") or scope.chooser.chance(0.7)
    second = operands.attribute(scope, "tied", view, buffer=is_buffer)
    pair = [scope.peek(name) for name in scope.chooser.shuffled((first, second))]
    scope.journal.append(scope.program.state, pair[0].value)
    writes.write(scope, pair[0])
    # A copy, since an operator that saved the buffer for its backward would find it changed.
    scope.bind(operators.call(scope, "add", "$x + {1|0.5}", pair[1]))


@feature("parameter-writes", 0.05, weight=3, size=2, only="compile export", never="portable convert")
def parameter_write(scope: Scope) -> None:
    """Parameters that forward updates in place, under no_grad or through detach and data."""
    program, chooser = scope.program, scope.chooser
    require(not scope.pure)
    x = operands.operand(scope, "f")
    shape = tuple(x.value.shape[-1:])
    shape = () if any(map(program.policy.varies, shape)) else shape
    weight = operands.attribute(scope, "weight", f"torch.nn.Parameter(torch.randn({shape}))")
    scope.journal.append(program.state, scope.evaluate(weight))
    use = operators.call(scope, *chooser.pick((("add", "$x + $w"), ("sub", "$x - $w"))), x, w=weight)
    reads_first = chooser.chance(0.3)
    if reads_first:
        scope.bind(use)
    name, change = chooser.pick(
        (
            ("mul", ".mul_(0.5)"),
            ("add", f".add_({x.name}.detach().mean(), alpha=0.1)"),
            ("clamp", ".clamp_(-0.5, 0.5)"),
            ("copy", f".copy_({weight}.detach().cos())"),
            ("setitem", "[...] = 2.0"),
        )
    )
    program.spend(name)
    if chooser.chance(0.7):
        scope.run("with torch.no_grad():", f"    {weight}{change}")
    else:
        scope.run(f"{weight}{chooser.pick(('.detach()', '.data'))}{change}")
    if not reads_first:
        scope.bind(use)
