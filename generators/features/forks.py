"""torch.jit.fork, and module interfaces called inside it. Forked code is pure, so nothing races."""

from __future__ import annotations

from dataclasses import dataclass

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import operands, operators, steps
from torchtrip.generators.features import control, modules
from torchtrip.generators.program import names, printer
from torchtrip.generators.program.program import Owner
from torchtrip.generators.program.scope import Scope, Variable

_TENSOR = "torch.Tensor"


def _wait_for(scope: Scope, x: Variable, forks: list[str]) -> None:
    """Start each fork, and leave the results in x or in new variables. Nothing is written meanwhile."""
    chooser, style = scope.chooser, scope.chooser.below(4)
    if style == 0:
        futures = [scope.name("future") for _ in forks]
        scope.run(*(f"{future} = {fork}" for future, fork in zip(futures, forks, strict=True)))
        for future in chooser.shuffled(futures):
            scope.bind(chooser.pick((f"torch.jit.wait({future})", f"{future}.wait()")))
    elif style == 1:
        for fork in forks:
            scope.rebind(x, f"torch.jit.wait({fork})")
    else:
        with scope.block(control.counted_loop(scope) if style == 2 else f"if {steps.condition(scope)}:"):
            for fork in forks:
                scope.rebind(x, f"torch.jit.wait({fork})")


@feature("fork", 0.06, weight=1.5, only="jit", never="lite convert training")
def fork(scope: Scope) -> None:
    """Forked functions, methods and submodules."""
    x, kind = steps.carried(scope), scope.chooser.below(3) if scope.owner else 0
    if kind == 0:
        callee, _ = modules.define_function(scope, [x], modules.keeping_body, pure=True)
    elif kind == 1:
        callee, _ = modules.define_method(scope, [x], modules.keeping_body, pure=True)
    else:
        block, _ = modules.define_module(scope, "Block", [x], modules.keeping_body, pure=True)
        callee = operands.attribute(scope, "block", f"{block}()")
    _wait_for(scope, x, [f"torch.jit.fork({callee}, {x.name})"] * scope.chooser.between(1, 2))


@dataclass(frozen=True)
class _Interface:
    name: str
    method: str
    implementations: list[str]

    def call(self, module: str, argument: str) -> str:
        return f"{module}.{self.method}({argument})"


def _define_interface(scope: Scope, x: Variable) -> _Interface:
    program = scope.program
    name, method = (
        names.fresh(program, program.taken, "Stage"),
        scope.chooser.pick(("forward", "forward", "run")),
    )
    signature = f"def {method}(self, x: {_TENSOR}) -> {_TENSOR}:"
    program.define(f"@torch.jit.interface\nclass {name}(torch.nn.Module):\n    {signature}\n        pass")
    implementations = []
    for _ in range(1 + (program.remaining > 1 and scope.chooser.chance(0.6))):
        owner = Owner(names.fresh(program, program.taken, "Branch"))
        owner.instance.train(program.has_tag("training"))
        inner = scope.nested(owner, [], pure=True)
        # An implementation has to name its parameter as the interface does.
        inner.parameters.append(inner.offer(names.plain(program, inner.taken, "x"), x.value))
        inner.write(f"return {operators.similar(inner, inner.parameters[0])[0]}")
        text = printer.function(method, inner, [f"x: {_TENSOR}"], _TENSOR)
        program.define(
            printer.module_class(owner, text if method == "forward" else f"@torch.jit.export\n{text}")
        )
        implementations.append(owner.name)
    return _Interface(name, method, implementations)


def _hold(scope: Scope, interface: _Interface, implementation: str) -> str:
    held = operands.attribute(scope, "stage", f"{implementation}()")
    scope.journal.append(
        operands.owner_of(scope).annotations, f"{held.removeprefix('self.')}: {interface.name}"
    )
    return held


def _route(scope: Scope, x: Variable, interface: _Interface, implementation: str, style: int) -> str:
    """What to fork, with its arguments, so that the interface is called inside."""
    chooser, program = scope.chooser, scope.program

    def calling(inner: Scope) -> None:
        argument = inner.parameters[0]
        if inner.depth < 2 and chooser.chance(0.35):
            route = _route(inner, argument, interface, implementation, chooser.below(2))
            text = f"torch.jit.wait(torch.jit.fork({route}))"
        else:
            text = interface.call(_hold(inner, interface, implementation), argument.name)
        if chooser.chance(0.3):
            with inner.block(chooser.pick((control.counted_loop(inner), f"if {steps.condition(inner)}:"))):
                inner.rebind(argument, text)
            text = argument.name
        inner.write(f"return {text}")

    match style:
        case 0:
            return f"{modules.define_method(scope, [x], calling, pure=True)[0]}, {x.name}"
        case 1:
            block, _ = modules.define_module(scope, "Block", [x], calling, pure=True)
            return f"{operands.attribute(scope, 'block', f'{block}()')}, {x.name}"
        case 2:
            held = _hold(scope, interface, implementation)
            is_callable = interface.method == "forward" and chooser.chance(0.6)
            return f"{held if is_callable else held + '.' + interface.method}, {x.name}"
    name = names.fresh(program, program.taken, "call_stage")
    pairs = chooser.shuffled(
        [("x", x.name), (f"stage: {interface.name}", _hold(scope, interface, implementation))]
    )
    program.define(f"def {name}({pairs[0][0]}, {pairs[1][0]}):\n    return {interface.call('stage', 'x')}")
    return f"{name}, {pairs[0][1]}, {pairs[1][1]}"


@feature("interface-forks", 0.06, weight=2, only="script", never="lite convert training", boost="freeze")
def interface_fork(scope: Scope) -> None:
    """Module interfaces with several implementations, called in forked methods, submodules and functions."""
    require(scope.owner and scope.depth < 2)
    x = steps.carried(scope)
    interface = _define_interface(scope, x)
    # One way in for all, so that a bug in one way does not hide the others.
    style = scope.chooser.below(4)
    routes = [
        _route(scope, x, interface, implementation, style) for implementation in interface.implementations
    ]
    _wait_for(scope, x, [f"torch.jit.fork({route})" for route in routes])


@feature("interfaces", 0.04, only="script", never="lite convert")
def interface_call(scope: Scope) -> None:
    """Submodules whose declared type is an interface."""
    operands.owner_of(scope)
    x = operands.operand(scope)
    interface = _define_interface(scope, x)
    for implementation in interface.implementations:
        x = scope.bind(interface.call(_hold(scope, interface, implementation), x.name))
