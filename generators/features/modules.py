"""Submodules, methods, functions and hooks."""

from __future__ import annotations

from collections.abc import Callable

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import operands, operators, statements, steps
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.program import names, printer
from torchtrip.generators.program.program import Input, Owner
from torchtrip.generators.program.scope import Scope, Variable, is_like

Body = Callable[[Scope], None]


def any_body(inner: Scope) -> None:
    statements.write_some(inner)
    inner.write("return " + ", ".join(variable.name for variable in inner.results()))


def keeping_body(inner: Scope) -> None:
    """One that returns a tensor like its first argument."""
    steps.returning(inner, inner.parameters[0])


def define_module(
    scope: Scope, stem: str, arguments: list[Variable], body: Body, *, pure: bool = False
) -> tuple[str, list[str]]:
    """Define a module class whose forward takes `arguments`. Returns its name and its parameters' names."""
    program = scope.program
    owner = Owner(names.fresh(program, program.taken, stem))
    owner.instance.train(program.has_tag("training"))
    inner = scope.nested(owner, arguments, pure=pure)
    body(inner)
    program.define(printer.module_class(owner, printer.function("forward", inner)))
    return owner.name, [parameter.name for parameter in inner.parameters]


def define_method(
    scope: Scope, arguments: list[Variable], body: Body, *, pure: bool = False
) -> tuple[str, list[str]]:
    owner = operands.owner_of(scope)
    name = names.fresh(scope.program, owner.taken, "step")
    inner = scope.nested(owner, arguments, pure=pure)
    body(inner)
    operands.add_method(scope, name, printer.function(name, inner))
    return f"self.{name}", [parameter.name for parameter in inner.parameters]


def define_function(
    scope: Scope, arguments: list[Variable], body: Body, *, pure: bool = False
) -> tuple[str, list[str]]:
    name = names.fresh(scope.program, scope.program.taken, "helper")
    inner = scope.nested(None, arguments, pure=pure)
    body(inner)
    scope.program.define(printer.function(name, inner))
    return name, [parameter.name for parameter in inner.parameters]


def draw_arguments(scope: Scope) -> list[Variable]:
    """A tensor or two, which may be the same one."""
    arguments = [operands.operand(scope)]
    if scope.chooser.chance(0.3):
        arguments.append(scope.chooser.pick(scope.tensors()))
    return arguments


def _call(scope: Scope, callee: str, parameters: list[str], arguments: list[Variable]) -> str:
    by_position = scope.chooser.below(len(arguments)) if scope.chooser.chance(0.2) else len(arguments)
    keywords = [f"{name}={given.name}" for name, given in zip(parameters, arguments, strict=True)]
    listed = [given.name for given in arguments[:by_position]] + scope.chooser.shuffled(
        keywords[by_position:]
    )
    return f"{callee}({', '.join(listed)})"


@feature("submodules", 0.15, weight=2, boost="lite")
def submodule(scope: Scope) -> None:
    """Nested modules with parameters and buffers of their own."""
    operands.owner_of(scope)
    arguments = draw_arguments(scope)
    kind, parameters = define_module(scope, "Block", arguments, any_body)
    scope.bind(_call(scope, operands.attribute(scope, "block", f"{kind}()"), parameters, arguments))


@feature("shared-modules", 0.07, weight=1.5, boost="lite")
def module_used_twice(scope: Scope) -> None:
    """One module called twice or held under two names, and two instances of one class."""
    operands.owner_of(scope)
    x = operands.operand(scope)
    kind, _ = define_module(scope, "Block", [x], keeping_body)
    first = operands.attribute(scope, "block", f"{kind}()")
    style = scope.chooser.pick((f"{kind}()", "", first))
    second = operands.attribute(scope, "block", style) if style else first
    scope.bind(scope.chooser.pick((f"{second}({first}({x.name}))", f"{first}({x.name}), {second}({x.name})")))


@feature("methods", 0.07, weight=1.5, boost="script")
def method(scope: Scope) -> None:
    """Methods beside forward."""
    arguments = draw_arguments(scope)
    body = scope.chooser.pick((any_body, keeping_body))
    scope.bind(_call(scope, *define_method(scope, arguments, body), arguments))


@feature("functions", 0.07, weight=1.5, boost="script")
def free_function(scope: Scope) -> None:
    """Functions outside the module."""
    arguments = draw_arguments(scope)
    body = scope.chooser.pick((any_body, keeping_body))
    scope.bind(_call(scope, *define_function(scope, arguments, body), arguments))


def _keeping_modules(scope: Scope, x: Variable) -> list[str]:
    """The sources of two or three modules that each return a tensor like x."""
    operands.owner_of(scope)
    made = [f"{define_module(scope, 'Block', [x], keeping_body)[0]}()"]
    for _ in range(scope.chooser.between(1, 2)):
        layer = scope.program.remaining and scope.journal.attempt(
            lambda: made.append(_keeping_layer(scope, x)), 4
        )
        if not layer:
            made.append(made[0])
    return scope.chooser.shuffled(made)


def _keeping_layer(scope: Scope, x: Variable) -> str:
    template = scope.chooser.weighted(scope.program.policy.op_table.layers)
    require(operators.fits(template, x.value) and template.call == "$layer($x)")
    scope.program.spend(template.name)
    source = operators.construct(scope, template, Holes(scope, x), x)
    training = scope.program.has_tag("training")
    require(is_like(scope.evaluate(f"{source}.train({training})({x.name})"), x.value))
    return source


@feature("module-lists", 0.07, weight=1.5, boost="lite")
def module_list(scope: Scope) -> None:
    """Sequential and ModuleList: called, iterated, enumerated, sliced and indexed."""
    x = steps.carried(scope)
    modules = ", ".join(_keeping_modules(scope, x))
    if scope.chooser.chance(0.35):
        held = operands.attribute(scope, "layers", f"torch.nn.Sequential({modules})")
        scope.rebind(x, f"{held}({x.name})")
        return
    held = operands.attribute(scope, "layers", f"torch.nn.ModuleList([{modules}])")
    if scope.chooser.chance(0.25):
        scope.rebind(x, f"{held}[0]({held}[{scope.chooser.pick((1, -1))}]({x.name}))")
        return
    layer = scope.let(scope.name("layer"), scope.evaluate(f"{held}[0]")).name
    loops = (f"{layer} in {held}", f"i, {layer} in enumerate({held})", f"{layer} in {held}[-3:]")
    with scope.block(f"for {scope.chooser.pick(loops)}:"):
        scope.rebind(x, f"{layer}({x.name})")


@feature("module-dicts", 0.04, boost="lite")
def module_dict(scope: Scope) -> None:
    """ModuleDict, iterated and indexed."""
    x = steps.carried(scope)
    modules = _keeping_modules(scope, x)
    keys = names.keys(scope.program, len(modules))
    pairs = ", ".join(f"{key}: {module}" for key, module in zip(keys, modules, strict=True))
    held = operands.attribute(scope, "branches", f"torch.nn.ModuleDict({{{pairs}}})")
    if scope.chooser.chance(0.3):
        scope.rebind(x, f"{held}[{keys[0]}]({held}[{keys[1]}]({x.name}))")
        return
    layer = scope.let(scope.name("branch"), scope.evaluate(f"{held}[{keys[0]}]")).name
    with scope.block(
        f"for {scope.chooser.pick((f'{layer} in {held}.values()', f'key, {layer} in {held}.items()'))}:"
    ):
        scope.rebind(x, f"{layer}({x.name})")


@feature("hooks", 0.04, size=2)
def hook(scope: Scope) -> None:
    """Forward hooks and pre-hooks that change a submodule's input or output."""
    program, x = scope.program, operands.operand(scope)
    operands.owner_of(scope)
    name, inner = names.fresh(program, program.taken, "hook"), scope.nested(None, [x])
    argument, parameters = inner.parameters[0], ["module", "inputs: Tuple[torch.Tensor]"]
    before = scope.chooser.chance(0.4)
    if before:
        inner.write(f"{argument.name} = inputs[0]", f"return ({operators.similar(inner, argument)[0]},)")
        program.define(printer.function(name, inner, parameters, "Tuple[torch.Tensor]"))
    else:
        inner.write(f"return {operators.similar(inner, argument)[0]}")
        program.define(printer.function(name, inner, [*parameters, f"{argument.name}: torch.Tensor"]))
    block = operands.attribute(scope, "block", f"{define_module(scope, 'Block', [x], keeping_body)[0]}()")
    operands.initialize(scope, f"{block}.register_forward_{'pre_' if before else ''}hook({name})")
    scope.bind(f"{block}({x.name})")


@feature("nested-errors", 0.04, only="jit", boost="lite")
def nested_error(scope: Scope) -> None:
    """A last call whose input has the wrong size, so that an operator raises inside a nested module."""
    require(scope.is_entry and "nested-errors" not in scope.program.features[:-1])
    size = scope.chooser.between(2, 4)
    right, wrong = f"torch.randn(2, {size})", f"torch.randn(2, {size + 3})"
    x = operands.add_input(
        scope, Input(scope.name(names.INPUTS), lambda call: wrong if call.faulty else right), right
    )
    scope.journal.append(scope.program.read_only, x.value)

    def leaf(inner: Scope) -> None:
        name, form = inner.chooser.pick((("mul", "$x * ${new:L}"), ("matmul", "$x @ ${new:L,n}")))
        inner.write(f"return {operators.call(inner, name, form, inner.parameters[0])}")

    def wrapper(inner: Scope) -> None:
        body = wrapper if inner.depth < 2 and inner.chooser.chance(0.5) else leaf
        kind, _ = define_module(inner, "Leaf" if body is leaf else "Block", inner.parameters, body)
        inner.write(f"return {operands.attribute(inner, 'inner', f'{kind}()')}({inner.parameters[0].name})")

    kind, _ = define_module(scope, "Block", [x], scope.chooser.pick((wrapper, leaf)))
    scope.bind(f"{operands.attribute(scope, 'block', f'{kind}()')}({x.name})")
