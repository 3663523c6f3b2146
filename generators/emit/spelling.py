"""The ways to spell one call: function, method, symbol, in place, and with `out=`."""

from __future__ import annotations

import re
from dataclasses import dataclass

import torch

from torchtrip.generators.catalogue.op_template import OpTemplate
from torchtrip.generators.program.program import Program

SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%", "pow": "**"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "matmul": "@"},
    **{"bitwise_left_shift": "<<", "bitwise_right_shift": ">>"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_PREFIXES = {"neg": "-", "bitwise_not": "~"}
_AUGMENTED = ("add", "sub", "mul", "div", "remainder", "pow", "bitwise_and", "bitwise_or", "bitwise_xor")
# The method of this name takes its arguments in another order than the function.
_NO_METHOD = ("where", "polygamma")
_CALL = re.compile(r"((?:torch|F)(?:\.\w+)*)\.(\w+)\((.*)\)")
_KEYWORD = re.compile(r"\w+=[^=]")
_NESTING = re.compile(r"[()\[\], ]")


@dataclass(frozen=True)
class Call:
    module: str
    name: str
    arguments: list[str]

    def function(self, *extra: str) -> str:
        return f"{self.module}.{self.name}({', '.join((*self.arguments, *extra))})"

    def method(self, suffix: str = "") -> str:
        return f"{atom(self.arguments[0])}.{self.name}{suffix}({', '.join(self.arguments[1:])})"

    @property
    def is_binary(self) -> bool:
        return len(self.arguments) == 2 and not _KEYWORD.match(self.arguments[1])


def _split(text: str, separator: str) -> list[str] | None:
    """The parts of `text` between separators outside brackets. None if a bracket closes that never opened."""
    parts, depth, start = [], 0, 0
    for match in _NESTING.finditer(text):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth < 0:
            return None
        if depth == 0 and match[0] == separator:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def atom(text: str) -> str:
    """`text`, in parentheses if it needs them to be an operand."""
    simple = text[0] not in "-~" and (" " not in text or len(_split(text, " ") or ()) == 1)
    return text if simple else f"({text})"


def infix(left: str, operator: str, right: str) -> str:
    def operand(text: str, may_be_negative: bool) -> str:
        return text if may_be_negative and " " not in text else atom(text)

    return f"{operand(left, operator != 'pow')} {SYMBOLS[operator]} {operand(right, True)}"


def parse(text: str, program: Program) -> Call | None:
    """The call that `text` is, with its keywords shuffled, or None if it is some other expression."""
    match = _CALL.fullmatch(text)
    arguments = _split(match[3], ",") if match else None
    if match is None or arguments is None:
        return None
    keywords = [argument for argument in arguments if _KEYWORD.match(argument)]
    positional = arguments[: len(arguments) - len(keywords)]
    return Call(match[1], match[2], positional + program.chooser.shuffled(keywords))


def respell(text: str, template: OpTemplate, x: str, program: Program) -> str:
    call = parse(text, program)
    if call is None:
        return text
    if call.module == "torch" and call.arguments[0] == x:
        if call.name in SYMBOLS and call.is_binary and program.uses("symbols", 0.7):
            return infix(x, call.name, call.arguments[1])
        if call.name in _PREFIXES and program.uses("symbols", 0.7):
            return _PREFIXES[call.name] + atom(x)
        has_method = (
            "m" in template.scripts and call.name not in _NO_METHOD and hasattr(torch.Tensor, call.name)
        )
        if has_method and program.uses("method-calls", 0.6):
            return call.method()
    return call.function()


def in_place(call: Call, program: Program) -> str:
    """A statement that leaves the result of `call` in its first argument."""
    target = call.arguments[0]
    assignable = not target.endswith((")", ".mT"))
    augmented = call.name in _AUGMENTED or (call.name == "floor_divide" and not program.has_tag("script"))
    if augmented and call.is_binary and assignable and program.uses("augmented-assignment", 0.7):
        return f"{target} {SYMBOLS[call.name]}= {call.arguments[1]}"
    if call.module == "torch" and hasattr(torch, call.name + "_") and program.chooser.chance(0.2):
        return Call(call.module, call.name + "_", call.arguments).function()
    return call.method("_")
