"""Changes an argument of a later call in one way that a compiler's guards must notice."""

from __future__ import annotations

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.program.program import Program

CHANGES = ("new-dtypes", "new-strides", "new-requires-grad")
_OTHER_DTYPE = {torch.float32: ".double()", torch.float64: ".float()", torch.int64: ".int()"}


def changed(program: Program, change: str, arguments: list[str]) -> list[str]:
    """The arguments, with one tensor changed. A dtype changes in all that have it, as they may be mixed."""
    own = [at for at, source in enumerate(arguments) if source.lstrip("(").startswith("torch.")]
    values = {at: sandbox.evaluate(arguments[at], program.globals) for at in own}
    tensors = {at: value for at, value in values.items() if type(value) is torch.Tensor}
    suffixes = {at: suffix for at, value in tensors.items() if (suffix := _suffix(program, change, value))}
    if not suffixes:
        return arguments
    first = program.chooser.pick(list(suffixes))
    alike = [at for at in suffixes if change == "new-dtypes" and tensors[at].dtype == tensors[first].dtype]
    result = list(arguments)
    for at in alike or [first]:
        source = arguments[at].removesuffix(".requires_grad_()")
        needs_grad = tensors[at].requires_grad != (change == "new-requires-grad")
        source = source if source.endswith((")", "]")) else f"({source})"
        result[at] = source + suffixes[at].strip() + (".requires_grad_()" if needs_grad else "")
    program.note(change)
    return result


def _suffix(program: Program, change: str, tensor: torch.Tensor) -> str:
    if change == "new-dtypes":
        return _OTHER_DTYPE.get(tensor.dtype, "")
    if change == "new-requires-grad":
        # State that took a value with a history would drag that history into the next call.
        return " " if tensor.is_floating_point() and not program.state else ""
    if not tensor.dim() or not tensor.numel():
        return ""
    if not tensor.is_contiguous():
        return ".contiguous()"
    layouts = [".repeat_interleave(2, -1)[..., ::2]"]
    if tensor.dim() > 1:
        layouts += [".mT.contiguous().mT"] * 2
    if tensor.dim() == 4:
        layouts += [".contiguous(memory_format=torch.channels_last)"] * 2
    return program.chooser.pick(layouts)
