"""Says in a few words what a failing case does, as in "`sum` of an empty tensor with `keepdim`"."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from torchtrip.harness import needs
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import layout, operations, trees, vocabulary

# In characters. A longer statement or message is left to the report.
_LONGEST_QUOTE = 60
# Numbers that are only one case's: those with many digits, and lists of sizes.
_DRAWN = re.compile(r"[1-9]\.?\d\.?\d|\d, -?\d+, -?\d")
# A mode, a switch, a dtype, a write or a negative width in a call is most likely its trigger.
_CHOICE = re.compile(r"'\w+'|\b(True|False)\b|=torch\.|\w_\(|pad.*-\d")
_SETTINGS = {needs.REQUIRES_GRAD, *needs.SETTINGS.values()}
# What the quoted code of `forward` does not show.
_UNSEEN = {*_SETTINGS, needs.ALIASED_INPUTS, needs.KEYWORD_CALL, needs.BEFORE_CALL, needs.TRY}
# Their int64 is that of an index or a class, which goes without saying.
_INDEXING = re.compile(
    "index|indices|scatter|gather|embedding|take|_loss|cross_entropy|unpool|repeat_interleave"
)
# They only join one operator to the next.
_GLUE = (needs.LIST_INDEX, needs.BUFFER, needs.PARAMETER, needs.FACTORY)
_SIGNS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.BitAnd: "&"},
    **{ast.BitOr: "|", ast.BitXor: "^", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<="},
    **{ast.Gt: ">", ast.GtE: ">="},
}


def statement(
    cause: Sequence[Need],
    source: str,
    whole: str = "a model",
    is_twice: bool = False,
    is_python: bool = False,
) -> str:
    """`whole` stands where no operator does. With `is_python`, the operators may be Python's own."""
    tree = trees.parse(source)
    order = list(_operators_in_order(tree))
    named = [need for need in cause if need.is_operator or need.family == "class"]
    named.sort(key=lambda need: order.index(need) if need in order else len(order))
    symbols = _symbols(tree) if is_python else {}
    operators = [symbols.get(need) or _quoted(need) for need in named]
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
    if is_python and not operators:
        operators = [f"`{name}`" for name in _functions(tree) if f"`{name}`" not in phrases][-1:]
    if not operators and not features:
        operators = [need.phrase for need in cause if need.family == "any"][:1]
    if not operators:
        return f"{whole} with {listed([*phrases, *data])}" if phrases or data else whole
    text, *others = operators
    if is_twice and len(needs.operators(cause)) == 1:
        text = f"a second {text}"
    if others and not is_python and set(named) <= set(order):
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


def _operators_in_order(tree: ast.Module) -> Iterator[str | None]:
    """Those of `forward`, and of the layers that it calls."""
    layers = {
        trees.dotted(line.targets[0]): vocabulary.layer_operator(vocabulary.constructor(line.value))
        for line in trees.every(ast.Assign, tree)
    }
    forward = layout.forward(tree)
    for node in trees.evaluation_order(forward) if forward else ():
        yield operations.operator(node) or (layers.get(trees.callee(node)) if trees.callee(node) else None)


def _symbols(tree: ast.Module) -> dict[str, str]:
    """`&` on two sets is no `bitwise_and`."""
    used = {type(node) for node in trees.every(ast.AST, *layout.running_functions(tree))}
    return {vocabulary.SYMBOLS[kind]: f"`{sign}`" for kind, sign in _SIGNS.items() if kind in used}


def _functions(tree: ast.Module) -> list[str]:
    """Those of a module that `forward` calls, innermost first. Containers have phrases of their own."""
    nodes = trees.evaluation_order(forward) if (forward := layout.forward(tree)) else ()
    imported = {alias.name.partition(".")[0] for alias in trees.every(ast.alias, tree)}
    paths = (path for path in map(trees.callee, nodes) if path not in needs.CONTAINERS)
    return [path.rpartition(".")[2] for path in paths if path.partition(".")[0] in imported]


def _phrases(need: Need, tree: ast.Module) -> list[str]:
    if need == needs.BEFORE_CALL:
        hooks = (function for function in layout.functions(tree) if function.name == "before_call")
        made = [name for name in map(trees.last_name, trees.every(ast.Call, *hooks)) if name]
        return [f"`{made[0]}` between calls" if made else need.phrase]
    if need == needs.CONTAINER_METHOD:
        called = map(trees.last_name, trees.every(ast.Call, *layout.running_functions(tree)))
        return [f"`{name}`" for name in called if name in vocabulary.CONTAINER_METHODS] or [need.phrase]
    return [need.phrase]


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
    return len(returned) > 1 and part is returned[0] and ast.unparse(part) in ("x + 1", "x + y")


def can_quote(text: str, longest: int = _LONGEST_QUOTE) -> bool:
    return 0 < len(text) <= longest and text.isascii() and text.isprintable() and "`" not in text


def listed(phrases: Iterable[str]) -> str:
    *others, last = dict.fromkeys(phrases)
    return f"{', '.join(others)} and {last}" if others else last
