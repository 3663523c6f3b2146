"""Says in a few words what a failing case does, as in "`sum` of an empty tensor with `keepdim`"."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchtrip.harness import needs
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import layout, operations, trees, vocabulary
from torchtrip.harness.triage import dataflow

# In characters. A longer statement or message is left to the report.
_LONGEST_QUOTE = 60
# Numbers that are only one case's: those with many digits, and lists of sizes.
_DRAWN = re.compile(r"[1-9]\.?\d\.?\d|\d, -?\d+, -?\d")
# A mode, a switch, a dtype, a write or a negative width in a call is most likely its trigger.
_CHOICE = re.compile(r"'\w+'|\b(True|False)\b|=torch\.|\w_\(|pad.*-\d| [-+*/&|^%]+= ")
_DECOY = re.compile(r"x \+ (1|y)|torch\.zeros\([\d(), ]+\)")
_SETTINGS = {needs.REQUIRES_GRAD, *needs.SETTINGS.values()}
# What the quoted code of `forward` does not show.
_UNSEEN = {*_SETTINGS, needs.ALIASED_INPUTS, needs.KEYWORD_CALL, needs.BEFORE_CALL, needs.TRY}
# Their int64 is that of an index or a class, which goes without saying.
_INDEXING = re.compile(
    "index|indices|scatter|gather|embedding|take|_loss|cross_entropy|unpool|repeat_interleave"
)
# They only join one operator to the next.
_GLUE = (needs.LIST_INDEX, needs.BUFFER, needs.PARAMETER, needs.FACTORY)
# They make an operand or show a result.
_NOT_A_SUBJECT = {*needs.CONTAINERS, "iter", "range", "type", "list", "tuple", "len", "super"}
_SIGNS: dict[type, str] = {
    **{ast.Div: "/", ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.BitAnd: "&"},
    **{ast.BitOr: "|", ast.BitXor: "^", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<="},
    **{ast.Gt: ">", ast.GtE: ">="},
}


class _Step(NamedTuple):
    operator: Need
    node: ast.AST


def statement(
    cause: Sequence[Need],
    source: str,
    whole: str = "a model",
    is_twice: bool = False,
    is_python: bool = False,
) -> str:
    """`whole` stands where no operator does. With `is_python`, the operators may be Python's own."""
    tree = trees.parse(source)
    named = [need for need in cause if need.is_operator or need.family == "class"]
    steps = _steps(tree, cause)
    elsewhere = [need for need in named if need not in (step.operator for step in steps)]
    is_chain = not elsewhere and dataflow.is_chain(tree, [step.node for step in steps])
    if not is_chain:
        steps.sort(key=lambda step: step.operator not in cause)
    operators = [*(_spelled(step, is_python) for step in steps), *map(_quoted, elsewhere)]
    if any(operations.writes_in_place(step.node) for step in steps):
        cause = [need for need in cause if need != needs.IN_PLACE]
    cause = [need for need in cause if not _goes_without_saying(need, cause)]
    data = [need.phrase for need in cause if need.family == "data" and need not in _SETTINGS]
    computes = len(named) == 1 and not re.search(f"{_INDEXING.pattern}|mask|attention", named[0])
    if computes and set(cause) & needs.DTYPES and _has_float32_beside(tree):
        data.insert(0, "float32")
    features = [need for need in cause if need.family in ("py", "option", "setting") or need in _SETTINGS]
    # A plain operator, or none, says less than the code does.
    is_plain = is_python or vocabulary.UNREMARKABLE.issuperset(needs.operators(cause))
    code = _code(tree)
    is_one = bool(code and "; " not in code)
    if code and (is_plain or (is_one and _CHOICE.search(code))) and (is_one or not (is_python and operators)):
        operators, data = [code], [phrase for phrase in data if f"torch.{phrase}" not in code]
        features = [need for need in features if need in _UNSEEN or need.family == "setting"]
    phrases = [phrase for need in features for phrase in _phrases(need, tree)]
    phrases = [phrase for phrase in phrases if f"`{phrase}`" not in operators]
    if is_python and not operators:
        operators = [f"`{n}`" for n in _functions(tree) if {f"`{n}`", f"a {n}"}.isdisjoint(phrases)][-1:]
    if not operators and not features:
        operators = [need.phrase for need in cause if need.family == "any"][:1]
    if not operators:
        return f"{whole} with {listed([*phrases, *data])}" if phrases or data else whole
    text, *others = operators
    if is_twice and len(needs.operators(cause)) == 1:
        text = f"a second {text}"
    if others and not is_python and is_chain:
        conditions = f", with {listed([*data, *phrases])}," if data or phrases else ""
        return f"{text} followed by {listed(others)}{conditions}"
    if data:
        text += f" of {listed(data)}"
    return f"{text} with {listed([*others, *phrases])}" if others or phrases else text


def _has_float32_beside(tree: ast.Module) -> bool:
    """Whether the inputs mix dtypes. The default one is no need, but the mix may be."""
    inputs = (function for function in layout.functions(tree) if function.name in ("get_inputs", "get_calls"))
    made = [call for call in trees.every(ast.Call, *inputs) if trees.callee(call).startswith("torch.")]
    plain = [
        call for call in made if trees.callee(call) == "torch.randn" and "dtype" not in ast.unparse(call)
    ]
    return 0 < len(plain) < len(made)


def _goes_without_saying(need: Need, cause: Sequence[Need]) -> bool:
    operators = needs.operators(cause)
    if need == needs.SCALAR_ARITHMETIC:
        return bool(operators)
    if need == needs.dtype("int64"):
        return any(map(_INDEXING.search, operators))
    if need == needs.dtype("bool"):
        return any(re.search("mask|attention|where", operator) for operator in operators)
    return (need == needs.WITH and needs.NO_GRAD in cause) or (need in _GLUE and len(operators) > 1)


def _steps(tree: ast.Module, cause: Sequence[Need]) -> list[_Step]:
    """The first use in `forward` of each operator of the cause, and of the write that it needs, in order."""
    layers = {
        trees.dotted(line.targets[0]): vocabulary.layer_operator(vocabulary.constructor(line.value))
        for line in trees.every(ast.Assign, tree)
    }
    layers.pop("", None)
    found = ((operations.operator(n) or layers.get(trees.callee(n)), n) for n in dataflow.in_order(tree))
    every = [_Step(needs.named(name), node) for name, node in found if name]
    firsts = {step.operator: step for step in reversed(every) if step.operator in cause}
    writes = [step for step in every if operations.writes_in_place(step.node) and needs.IN_PLACE in cause]
    if write := next((step for step in writes if step.operator in cause), writes[0] if writes else None):
        firsts[write.operator] = write
    return [step for step in every if step in firsts.values()]


def _spelled(step: _Step, is_python: bool) -> str:
    """As the case has it, where that says more: `fill_` is a write, and `&` on two sets no `bitwise_and`."""
    node = step.node
    sign = _SIGNS.get(type(node.ops[0] if isinstance(node, ast.Compare) else getattr(node, "op", None)))
    if sign and isinstance(node, ast.AugAssign):
        return f"`{sign}=`"
    if sign and is_python:
        return f"`{sign}`"
    if isinstance(node, ast.Subscript):
        is_slice = isinstance(node.slice, ast.Slice)
        if trees.is_load(node):
            return "slicing" if is_slice else "indexing"
        return "assignment to a slice" if is_slice else "indexed assignment"
    name = trees.last_name(node)
    if vocabulary.is_in_place(name):
        return f"`{name}`"
    is_flagged = any(k.arg == "inplace" and trees.number(k.value) for k in getattr(node, "keywords", ()))
    return "in-place " * is_flagged + _quoted(step.operator)


def _functions(tree: ast.Module) -> list[str]:
    """The builtins and the functions of modules that `forward` calls, innermost first."""
    known = {alias.name.partition(".")[0] for alias in trees.every(ast.alias, tree)} | set(dir(builtins))
    paths = (path for path in map(trees.callee, dataflow.in_order(tree)) if path not in _NOT_A_SUBJECT)
    return [path.rpartition(".")[2] for path in paths if path.partition(".")[0] in known]


def _phrases(need: Need, tree: ast.Module) -> list[str]:
    if need == needs.BEFORE_CALL:
        hooks = (function for function in layout.functions(tree) if function.name == "before_call")
        made = [name for name in map(trees.last_name, trees.every(ast.Call, *hooks)) if name]
        return [f"`{made[0]}` between calls" if made else need.phrase]
    if need == needs.CONTAINER_METHOD:
        called = map(trees.last_name, trees.every(ast.Call, *layout.running_functions(tree)))
        return [f"`{name}`" for name in called if name in vocabulary.CONTAINER_METHODS] or [need.phrase]
    if need.family == "option":
        given = {_option(keyword) for keyword in trees.every(ast.keyword, tree) if keyword.arg == need.name}
        return list(given) if len(given) == 1 else [need.phrase]
    return [need.phrase]


def _option(keyword: ast.keyword) -> str:
    """A mode, a switch or a dtype is shown. A number was drawn, and another may do as well."""
    text = ast.unparse(keyword)
    is_choice = _CHOICE.search(text) and can_quote(text) and not trees.every(ast.Call, keyword)
    return f"`{text if is_choice else keyword.arg}`"


def _quoted(operator: Need) -> str:
    return operator.phrase if " " in operator.phrase else f"`{operator.phrase}`"


def _code(tree: ast.Module) -> str | None:
    """All that `forward` does, where that is short and makes sense without the rest of the file."""
    forward = layout.forward(tree)
    if forward is None or layout.running_functions(tree) != [forward]:
        return None
    *before, last = forward.body
    if not isinstance(last, ast.Return) or last.value is None:
        return None
    returned = last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]
    computed = [part for part in returned if not (trees.dotted(part) or _is_decoy(part, returned))]
    before = [line for block in before for line in (block.body if isinstance(block, ast.Try) else [block])]
    parts: list[ast.AST] = [*before, *computed]
    if computed and len(parts) > 1:
        parts = [*before, last]
    elif len(parts) == 1 and isinstance(parts[0], ast.Assign) and isinstance(parts[0].targets[0], ast.Name):
        parts = [parts[0].value]
    text = "; ".join(map(ast.unparse, parts)).replace("torch.nn.functional.", "F.").replace("torch.ops.", "")
    is_whole = all(trees.identifiers(part).isdisjoint(("self", *layout.classes(tree))) for part in parts)
    return f"`{text}`" if is_whole and can_quote(text) and not _DRAWN.search(text) else None


def _is_decoy(part: ast.expr, returned: Sequence[ast.expr]) -> bool:
    """A case of plain Python has one operator beside it, so that there is a graph."""
    decoys = [each for each in returned if _DECOY.fullmatch(ast.unparse(each))]
    return len(returned) > 1 and [part] == decoys[:1]


def other_arguments(source: str, call: int) -> str:
    """How a later call differs from the first, as in "another size". Empty where that is not plain to see."""
    calls = layout.calls(trees.parse(source)) or []
    if call >= len(calls) or len(calls[0].values) != len(calls[call].values):
        return ""
    if [name for name, _ in calls[0].kwargs] != [name for name, _ in calls[call].kwargs]:
        return ""
    pairs = zip(calls[0].values, calls[call].values, strict=True)
    changes = {_change(first, later) for first, later in pairs if ast.dump(first) != ast.dump(later)}
    return f"another {listed(sorted(changes))}" if changes and all(changes) else ""


def _change(first: ast.expr, later: ast.expr) -> str:
    kinds = {type(trees.number(each)) for each in (first, later)}
    if kinds in ({int}, {float}):
        return kinds.pop().__name__
    if not (isinstance(first, ast.Call) and isinstance(later, ast.Call)):
        return ""
    has_same_options = [*map(ast.dump, first.keywords)] == [*map(ast.dump, later.keywords)]
    is_drawn = trees.callee(first) == trees.callee(later) == "torch.randn"
    return "size" if is_drawn and has_same_options else ""


def can_quote(text: str, longest: int = _LONGEST_QUOTE) -> bool:
    return 0 < len(text) <= longest and text.isascii() and text.isprintable() and "`" not in text


def listed(phrases: Iterable[str]) -> str:
    *others, last = dict.fromkeys(phrases)
    return f"{', '.join(others)} and {last}" if others else last
