"""Passes that make operators, their options and their constants more ordinary."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchtrip.harness import needs
from torchtrip.harness.reducer import operations, swaps, trees, vocabulary
from torchtrip.harness.reducer.program import Program

# The first whole float that both reads well and is too large for 32 bits.
_LARGE_FLOAT = 1e10


def _configurable(program: Program) -> list[ast.Call]:
    constructors = [n for n in program.setup if isinstance(n, ast.Call) and trees.last_name(n)[:1].isupper()]
    built = [
        n for n in program.setup if isinstance(n, ast.Call) and trees.callee(n) == "self.register_buffer"
    ]
    return [*trees.every(ast.Call, *program.running), *constructors, *built]


def drop_options(program: Program) -> Iterator[ast.Module]:
    calls = _configurable(program)
    for chunk in trees.chunks([keyword for call in calls for keyword in call.keywords]):
        yield program.edit(dict.fromkeys(chunk))
    for call in calls:
        if (
            call.args
            and _is_literal(call.args[-1])
            and not call.keywords
            and operations.operator(call) != "size"
        ):
            yield program.edit({call.args[-1]: None})


def drop_adjustments(program: Program) -> Iterator[ast.Module]:
    """Drops the likes of `.to(dtype)` and `.eval()` from layers."""
    calls = [node for node in program.setup if isinstance(node, ast.Call)]
    adjusted = [call for call in calls if vocabulary.constructor(call) is not call]
    adjusted = [call for call in adjusted if trees.last_name(vocabulary.constructor(call))[:1].isupper()]
    for chunk in trees.together_then_alone(adjusted):
        yield program.edit({call: operations.operands(call)[0] for call in chunk})


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(_is_literal, node.elts))
    return isinstance(node, ast.Constant) or trees.number(node) is not None


def plain_operators(program: Program) -> Iterator[ast.Module]:
    """Swaps an operator that only makes the failure visible for the most ordinary one."""
    is_alone = program.weight.operators == 1 and not any(need.family == "py" for need in program.needs)
    for site in program.sites:
        if site.is_operator and site.need not in vocabulary.PLAIN and not is_alone:
            yield from swaps.other_operators(program, site, limit=1)
    for site in program.sites:
        if site.need == needs.IN_PLACE and (new := swaps.out_of_place(site.node)):
            yield program.edit({site.node: new})


def plain_bodies(program: Program) -> Iterator[ast.Module]:
    """Simplifies operators whose values are not recorded, as in the untaken branch of `torch.cond`."""
    for site in program.sites:
        is_odd = site.is_operator and site.need not in ("add", "clone") and isinstance(site.node, ast.Call)
        if is_odd and program.value(site.node) is None and (operands := operations.operands(site.node)):
            # A branch may not return its own input.
            yield program.edit({site.node: trees.method_call(operands[0], "clone")})
            for other in (part for part in operands[1:] if isinstance(part, ast.Call)):
                yield program.edit({site.node: ast.BinOp(operands[0], ast.Add(), other)})


def plain_numbers(program: Program) -> Iterator[ast.Module]:
    """Replaces unusual floats and large ints. Small ints are mostly dimensions and sizes, and stay."""
    assigned = [line.value for line in program.setup if isinstance(line, ast.Assign)]
    passed = [value for call in program.calls or [] for value in call.values]
    numbers = [
        *written_numbers(*program.running),
        *(n for n in [*assigned, *passed] if trees.number(n) is not None),
    ]
    odd = [node for node in numbers if _is_odd(trees.number(node))]
    for chunk in trees.together_then_alone(odd):
        yield program.edit({node: swaps.plain_number(node) for node in chunk})
    for call in trees.every(ast.Call, *program.running):
        if trees.callee(call) == "complex":
            yield program.edit({call: ast.Constant(1j)})
    for node in odd:
        value = trees.number(node)
        if isinstance(value, float) and abs(value) >= needs.LARGE:
            yield program.edit({node: ast.Constant(_LARGE_FLOAT)})


def _is_odd(value: complex | None) -> bool:
    if isinstance(value, int):
        return abs(value) > 9
    return value not in (0.0, 0.5, 1.0, 2.0) or str(value) == "-0.0"


def written_numbers(*roots: ast.AST) -> Iterator[ast.AST]:
    for node in roots:
        if trees.number(node) is not None:
            yield node
        else:
            yield from written_numbers(*trees.children(node))
