"""Lists, dicts, tuples and classes, and the parameters of forward that are no plain tensors."""

from __future__ import annotations

from torchtrip.generators.base.feature import feature
from torchtrip.generators.base.journal import require
from torchtrip.generators.emit import arithmetic, operands, operators, steps, writes
from torchtrip.generators.emit.holes import Holes
from torchtrip.generators.features.outputs import named_tuple
from torchtrip.generators.program import names, printer, recipes
from torchtrip.generators.program.program import CallSetup, Input
from torchtrip.generators.program.recipes import Recipe
from torchtrip.generators.program.scope import Scope, Variable

# @ is a list of at least two tensors.
_LIST_CHANGES = (
    *("@.append($x)", "@.insert({0|1|-1|5}, $x)", "@.reverse()", "@.extend([$x, @[0]])", "@ += [$x]"),
    *("@[0], @[-1] = @[-1], @[0]", "@[{0|-1}] = $x", "@ = @[{::-1|1:|:5|-2:}] + [$x]", "@ = @ * 2"),
    *("@.append(@.pop({0|-2}))", "@ = @.copy()", "del @[0]"),
)
_DICT_CHANGES = ("@[$new] = $x", "@[$old] = $x", "@.update({$new: $x})", "@[$new] = @.pop($old)")


def _like(scope: Scope, x: Variable) -> str:
    return operators.similar(scope, x)[0]


def _combine(scope: Scope, items: str, x: Variable) -> None:
    name, form = scope.chooser.pick((("stack", "torch.stack($items)"), ("cat", "torch.cat($items, $dim)")))
    scope.bind(operators.call(scope, name, form, x, items=items))


def _write_element(scope: Scope, element: str) -> None:
    if scope.program.remaining > 1 and scope.chooser.chance(0.4):
        variable = scope.peek(element)
        if scope.is_writable(variable.value):
            writes.write(scope, variable)


@feature("lists", 0.1, size=2, never="convert", boost="script dynamo")
def tensor_list(scope: Scope) -> None:
    """Lists of tensors: their methods, slices and aliases, and writes to their elements."""
    chooser, x = scope.chooser, operands.operand(scope)
    name = changed = scope.name("items")
    scope.run(f"{name} = [{x.name}, {_like(scope, x)}]")
    if chooser.chance(0.2):
        changed = scope.name("alias")
        scope.run(f"{changed} = {name}")
    for _ in range(chooser.between(1, 2)):
        if scope.program.remaining > 1 and chooser.chance(0.5):
            _grow(scope, changed)
        else:
            scope.run(Holes(scope, x).expand(chooser.pick(_LIST_CHANGES)).replace("@", changed))
    _write_element(scope, f"{name}[{chooser.pick((0, -1))}]")
    _combine(scope, name, x)


def _grow(scope: Scope, items: str) -> None:
    """Add items that are computed from the list itself."""
    item = _like(scope, scope.peek(f"{items}[-1]"))
    forms = [[f"{items}.append({item})"], ["for i in range(2):", f"    {items}.append({item})"]]
    forms.append([f"{items}.extend([{item} for i in range(2)])"])
    if not scope.program.has_tag("script"):
        # TorchScript documents that it reads a generator as a list.
        forms.append([f"{items}.extend({item} for i in range(2))"])
    scope.run(*scope.chooser.pick(forms))


@feature("comprehensions", 0.06, size=2, never="convert", boost="script dynamo")
def comprehension(scope: Scope) -> None:
    """List and dict comprehensions."""
    chooser, x = scope.chooser, operands.operand(scope)
    sources = [Holes(scope, x).expand("[$x, $same]")] if chooser.chance(0.5) else []
    if not sources and x.value.dim() and 0 < len(x.value) <= 6:
        sources = [f"{x.name}.unbind(0)", f"{x.name}.split(1)"]
    if not sources:
        item = operators.call(scope, "mul", "$x * {i|(i - 1)}", x)
        form = chooser.pick(("[@ for i in range(3)]", "list({i: @ for i in [2, 0, 2]}.values())"))
        _combine(scope, form.replace("@", item), x)
        return
    source = chooser.pick(sources)
    element = scope.let(scope.name("part"), scope.evaluate(source)[0])
    _combine(scope, f"[{_like(scope, element)} for {element.name} in {source}]", element)


@feature("dicts", 0.06, size=2, never="convert", boost="script dynamo")
def tensor_dict(scope: Scope) -> None:
    """Dicts of tensors, whose order has to survive updates."""
    chooser, x, name = scope.chooser, operands.operand(scope), scope.name("table")
    first, second, new = (
        chooser.shuffled(("2", "0", "-1")) if chooser.chance(0.3) else names.keys(scope.program, 3)
    )
    scope.run(f"{name} = {{{first}: {x.name}, {second}: {_like(scope, x)}}}")
    _write_element(scope, f"{name}[{chooser.pick((first, second))}]")
    scope.run(Holes(scope, x, old=first, new=new).expand(chooser.pick(_DICT_CHANGES).replace("@", name)))
    reads = (f"list({name}.values())", f"[{name}[key] for key in {name}.keys()]")
    _combine(scope, chooser.pick((*reads, f"[{name}.get({new}, {x.name}), {name}[{second}]]")), x)


@feature("tuples", 0.05, boost="script")
def nested_tuple(scope: Scope) -> None:
    """Tuples that are nested, sliced and unpacked, also with a star."""
    x, name = operands.operand(scope), scope.name("group")
    other = _like(scope, x)
    built, read = scope.chooser.pick(
        (
            (f"({x.name}, {other})", "@"),
            (f"({x.name}, ({other}, 2))", "@[1][0], @[0]"),
            (f"(1.5, {x.name}, {other})", "@[1:]"),
            (f"({other},) + ({x.name},)", "@[-1], @[-2]"),
        )
    )
    scope.run(f"{name} = {built}")
    if read == "@" and scope.chooser.chance(0.5):
        rest = scope.name("rest")
        scope.run(f"_, *{rest} = {name}")
        scope.bind(f"{rest}[0]")
    else:
        scope.bind(read.replace("@", name))


@feature("named-tuples", 0.05, size=2, boost="script")
def record(scope: Scope) -> None:
    """NamedTuples with defaults, built by keyword."""
    chooser, x, name = scope.chooser, operands.operand(scope), scope.name("record")
    kind, fields = named_tuple(scope, "Record", 2, f"gain: float = {chooser.pick(('2.0', '-0.5'))}")
    given = [f"{field}={value}" for field, value in zip(fields, (x.name, _like(scope, x)), strict=True)]
    scope.run(f"{name} = {kind}({', '.join(chooser.shuffled(given + ['gain=3.0'] * chooser.below(2)))})")
    _write_element(scope, f"{name}.{chooser.pick(fields)}")
    scope.program.spend("mul")
    scope.bind(f"{name}.{fields[1]} * {name}.gain, {name}[0]")


@feature("enums", 0.04, size=2, never="lite", boost="script")
def enumeration(scope: Scope) -> None:
    """Enums as attributes and constants."""
    program, chooser, x = scope.program, scope.chooser, steps.carried(scope)
    kind = names.fresh(program, program.taken, "Mode")
    values = chooser.pick((("1", "2"), ("0", "-1"), ("0.5", "2.0"), names.keys(program, 2)))
    program.define(f"class {kind}(enum.Enum):\n    FAST = {values[0]}\n    EXACT = {values[1]}")
    mode = f"{kind}.{chooser.pick(('FAST', 'EXACT'))}"
    mode = operands.attribute(scope, "mode", mode) if scope.owner else mode
    tests = (f"{mode} == {kind}.FAST", f"{mode} != {kind}.FAST", f"{mode}.value == {values[0]}")
    for header in (f"if {chooser.pick((*tests, mode + '.name == ' + repr('FAST')))}:", "else:"):
        with scope.block(header):
            steps.step(scope, x)


@feature("classes", 0.04, size=2, never="lite convert", boost="script")
def plain_class(scope: Scope) -> None:
    """Plain classes with fields and methods, which TorchScript compiles too."""
    program, x = scope.program, operands.operand(scope)
    kind, name = names.fresh(program, program.taken, "Box"), scope.name("box")
    inner = scope.nested(None, [x], pure=True)
    argument = inner.parameters[0]
    inner.write(f"self.value = {_like(inner, argument)}", "self.updates += 1")
    methods = [
        "def __init__(self, value):\n    self.value = value\n    self.updates = 0",
        printer.function("update", inner, ["self", argument.name]),
    ]
    program.define("\n".join([f"class {kind}:", *printer.indented(["\n\n".join(methods)])]))
    scope.run(f"{name} = {kind}({x.name})")
    scope.run(*[f"{name}.update({name}.value)"] * scope.chooser.between(1, 2))
    _write_element(scope, f"{name}.value")
    program.spend("add")
    scope.bind(f"{name}.value + {name}.updates")


def _arguments_like(scope: Scope, x: Variable) -> operands.Arguments:
    require(operands.has_room_for_input(scope))
    dtype = x.value.dtype
    return operands.arguments_like(
        scope, Recipe(tuple(x.value.shape), dtype, recipes.draw_values(scope.program, dtype))
    )


@feature("defaults", 0.08, weight=1.5, never="convert")
def default_number(scope: Scope) -> None:
    """Parameters with default values, given or left out."""
    x = operands.operand(scope)
    require(operands.has_room_for_input(scope))
    number = arithmetic.new_input(scope, scope.chooser.pick("fi"), has_default=True)
    scope.bind(operators.call(scope, "mul", "$x * $value", x, value=number.name))


@feature("optional-inputs", 0.08, weight=1.5, never="convert", boost="trace")
def optional_tensor(scope: Scope) -> None:
    """Optional tensor parameters: given, None or left out."""
    program, chooser, x = scope.program, scope.chooser, steps.carried(scope)
    like, given = _arguments_like(scope, x), chooser.chance(0.6)
    fixed = program.has_tag("traced static")

    def argument(setup: CallSetup) -> str | None:
        if setup.first or fixed:
            return like(setup) if given else None
        return chooser.pick((like(setup), None, "None"))

    batched = given and x.value.dim() > 0 and program.policy.varies(len(x.value))
    new = Input(scope.name("extra"), argument, "Optional[torch.Tensor]", "None", batched)
    extra = operands.add_input(scope, new, like(CallSetup()))
    with scope.block(f"if {extra.name} is not None:"):
        name, form = chooser.pick((("add", "$x + $extra"), ("mul", "$x * $extra"), ("sub", "$extra - $x")))
        scope.rebind(x, operators.call(scope, name, form, x, extra=extra.name))


@feature("container-inputs", 0.05, never="convert portable")
def container_input(scope: Scope) -> None:
    """Lists, tuples and dicts of tensors as arguments."""
    x = operands.operand(scope)
    require(not any(map(scope.program.policy.varies, x.value.shape)))
    like, (first, second) = _arguments_like(scope, x), names.keys(scope.program, 2)
    annotation, opening, keys, closing = scope.chooser.pick(
        (
            ("List[torch.Tensor]", "[", ("", ""), "]"),
            ("Tuple[torch.Tensor, torch.Tensor]", "(", ("", ""), ")"),
            ("Dict[str, torch.Tensor]", "{", (f"{first}: ", f"{second}: "), "}"),
        )
    )

    def argument(setup: CallSetup) -> str:
        return opening + ", ".join(key + like(setup) for key in keys) + closing

    held = operands.add_input(scope, Input(scope.name("batch"), argument, annotation), argument(CallSetup()))
    one, other = (scope.peek(f"{held.name}[{key}]") for key in ((first, second) if keys[0] else (0, 1)))
    for element in (one, other):
        scope.journal.append(scope.program.read_only, element.value)
    scope.bind(f"{_like(scope, one)}, {other.name}")
