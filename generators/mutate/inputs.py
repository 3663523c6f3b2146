"""Changes of the inputs and weights: values, dtype, size and layout, and whether they need gradients."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable

import torch

from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.mutate.arguments import DTYPES
from torchtrip.generators.mutate.draft import MOST_ELEMENTS, Draft, expression

# Around the widths of vectors and blocks, and past the lengths at which reductions change their algorithm.
_SIZES = (
    *(1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65),
    *(127, 129, 257, 513, 1024, 1025, 2049, 4097, 8200, 33000),
)
_BOUNDARY_FLOATS = (
    "({} * 2).round() / 2",
    "-{}.abs() - 0.25",
    "{}.abs() + 0.25",
    "{}.sign()",
    "{} * 0 + 1.5",
)
_BOUNDARY_INTEGERS = ("{} // 2", "-{}.abs() - 1", "{}.abs() + 1", "{} * 0 + 1")
_LAYOUTS = (
    "{}.mT.contiguous().mT",
    "{}.movedim(0, -1).contiguous().movedim(-1, 0)",
    "{}.contiguous(memory_format=torch.channels_last)",
    "{}.repeat_interleave(2, -1)[..., ::2]",
    "{}.repeat_interleave(2, 0)[1::2]",
)
# Which argument of each call is the weight.
_WEIGHT_AT = {"Parameter": 0, "register_buffer": 1}
_GRADIENT = ".requires_grad_()"

# Given a tensor's place among those of its call, its value in the first call, and its source.
_Change = Callable[[int, torch.Tensor, str], str]


def _rewrite(draft: Draft, calls: list[ast.expr], change: _Change) -> None:
    first, before = draft.inputs()[0], list(map(ast.unparse, calls))
    for call in calls:
        match call:
            case ast.Tuple([ast.Tuple(arguments), ast.Dict(keys, keywords)]):
                names = [ast.literal_eval(key) if key else "" for key in keys]
                slots = [
                    *((arguments, at, value) for at, value in enumerate(first.args[: len(arguments)])),
                    *((keywords, at, first.kwargs.get(name)) for at, name in enumerate(names)),
                ]
            case _:
                raise Reject
        tensors = [(holder, at, value) for holder, at, value in slots if isinstance(value, torch.Tensor)]
        for place, (holder, at, value) in enumerate(tensors):
            text = ast.unparse(holder[at])
            # An input must stay a leaf.
            changed = change(place, value, f"({text.removesuffix(_GRADIENT)})")
            holder[at] = expression(f"({changed}){_GRADIENT}" if text.endswith(_GRADIENT) else changed)
    require(before != list(map(ast.unparse, calls)))


def _place(draft: Draft) -> int:
    first = draft.inputs()[0]
    values = (*first.args, *first.kwargs.values())
    return draft.pick(list(range(sum(isinstance(value, torch.Tensor) for value in values))))


def add_boundary_call(draft: Draft, donor: Draft) -> None:
    """Exact halves, ties, zeros, one sign, or equal operands. It needs no new compile."""
    floats, integers = draft.chooser.pick(_BOUNDARY_FLOATS), draft.chooser.pick(_BOUNDARY_INTEGERS)
    takes_integers = draft.chooser.chance(0.5)

    def change(place: int, value: torch.Tensor, text: str) -> str:
        if value.is_floating_point():
            return floats.format(text)
        return integers.format(text) if takes_integers and value.dtype != torch.bool else text

    draft.calls.append(copy.deepcopy(draft.calls[0]))
    _rewrite(draft, draft.calls[-1:], change)


def change_dtype(draft: Draft, donor: Draft) -> None:
    """Of one input, or of all that have its dtype."""
    dtype, chosen, for_all = draft.chooser.pick(DTYPES), _place(draft), draft.chooser.chance(0.6)
    first = draft.inputs()[0]
    old = [v for v in (*first.args, *first.kwargs.values()) if isinstance(v, torch.Tensor)][chosen].dtype
    new = getattr(torch, dtype)
    require(new != old)
    # An integer division takes no zero.
    odd = draft.chooser.pick(("", ".floor().mul(2).add(1)"))

    def change(place: int, value: torch.Tensor, text: str) -> str:
        if not (value.dtype == old if for_all else place == chosen):
            return text
        if value.is_floating_point() and not new.is_floating_point and new != torch.bool:
            # A cast out of range is undefined.
            text = f"({text} * 3).nan_to_num().clamp({-50 if new.is_signed else 0}, 50){odd}"
        return f"{text}.to(torch.{dtype})"

    _rewrite(draft, draft.calls, change)


def change_layout(draft: Draft, donor: Draft) -> None:
    layout, chosen = draft.chooser.pick(_LAYOUTS), _place(draft)
    _rewrite(draft, draft.calls, lambda place, value, text: layout.format(text) if place == chosen else text)


def change_weight_layout(draft: Draft, donor: Draft) -> None:
    """As when a weight is cut from a fused one, or was stored transposed."""
    calls = (node for node in ast.walk(draft.model) if isinstance(node, ast.Call) and node.args)
    call = draft.pick([call for call in calls if ast.unparse(call.func).rpartition(".")[2] in _WEIGHT_AT])
    require(len(call.args) > (at := _WEIGHT_AT[ast.unparse(call.func).rpartition(".")[2]]))
    call.args[at] = expression(draft.chooser.pick(_LAYOUTS).format(f"({ast.unparse(call.args[at])})"))


def add_call_of_other_layouts(draft: Draft, donor: Draft) -> None:
    """Most of its inputs are transposed or have gaps, each in its own way."""

    def change(place: int, value: torch.Tensor, text: str) -> str:
        fitting = [*_LAYOUTS[:2] * 2, _LAYOUTS[-1], "{}"] if value.dim() > 1 else [_LAYOUTS[-1], "{}"]
        return draft.chooser.pick(fitting).format(text) if value.dim() else text

    draft.calls.append(copy.deepcopy(draft.calls[0]))
    _rewrite(draft, draft.calls[-1:], change)


def add_gradients(draft: Draft, donor: Draft) -> None:
    require(_GRADIENT not in draft.source)
    draft.set_flag("NO_GRAD", False)
    _rewrite(
        draft, draft.calls, lambda place, value, text: text + _GRADIENT if value.is_floating_point() else text
    )


def change_size(draft: Draft, donor: Draft) -> None:
    """Wherever that number stands, since other sizes must often agree with it."""
    _resize(draft, [*draft.calls, *draft.model.body] if draft.chooser.chance(0.5) else list(draft.calls))


def add_call_of_another_size(draft: Draft, donor: Draft) -> None:
    """The compiler then takes that size to be dynamic."""
    draft.calls.append(copy.deepcopy(draft.calls[0]))
    _resize(draft, list(draft.calls[-1:]))


def _resize(draft: Draft, roots: list[ast.AST]) -> None:
    first = draft.inputs()[0]
    tensors = [value for value in (*first.args, *first.kwargs.values()) if isinstance(value, torch.Tensor)]
    old = draft.pick([size for tensor in tensors for size in tensor.shape if size > 1])
    if any(isinstance(root, ast.FunctionDef) for root in roots):
        tensors += draft.weights()

    def fits(size: int) -> bool:
        return all(x.numel() * (size / old) ** list(x.shape).count(old) <= MOST_ELEMENTS for x in tensors)

    new = draft.pick([size for size in _SIZES if size != old and fits(size)])
    literals = [node for root in roots for node in ast.walk(root) if isinstance(node, ast.Constant)]
    require(found := [node for node in literals if type(node.value) is int and node.value == old])
    for node in found:
        node.value = new
