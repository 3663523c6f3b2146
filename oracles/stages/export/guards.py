"""Tells the calls that an exported program was made for from those that it was not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch, jit
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.stages import capturing
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.stage import Capture, Rule, Unsupported

INPUT_SPECIALIZED = Rule(
    "export-input-specialized",
    "the export has baked in a size, a branch on a size or a Python value of the example call, and rejects "
    "this call; remove what pins it, or export once for each kind of input",
)
SMALL_SIZE_SPECIALIZED = Rule(
    "export-zero-one-specialized",
    "export assumes that a dynamic size is at least 2, and bakes in the branches that follow from that",
)
LAYOUT_SPECIALIZED = Rule(
    "export-layout-specialized",
    "export has baked in the dtypes, ranks, strides and shared memory of the example's tensors, "
    "and this call has others",
)
RULES = (INPUT_SPECIALIZED, SMALL_SIZE_SPECIALIZED, LAYOUT_SPECIALIZED)

# Only tried on a call that differs from the example: a program that rejects its own example is broken.
_REJECTION = Rule(
    "rejection",
    "",
    r"Guard failed: |Expected input (at )?\S+ to |Expected input at |Unexpected number of dimensions"
    r"|Trying to flatten user inputs with exported input tree spec|kwarg keyword mismatch"
    r"|Runtime assertion failed for expression [^u\n]* on node",
)


def guarded(run: Callable[..., Any], capture: Capture) -> Callable[..., Any]:
    """Refuse what the program as first exported refuses. Native runtimes may not check, and then crash."""
    example = as_exported(capture, capture.example())
    accepted = [_form(example)]

    def call(*args: Any, **kwargs: Any) -> Any:
        given = as_exported(capture, Call(args, kwargs))
        args, kwargs = given.args, given.kwargs
        if set(kwargs) == set(example.kwargs):
            kwargs = {name: kwargs[name] for name in example.kwargs}
        if (form := _form(Call(args, kwargs))) not in accepted:
            _ask_program(capture, *trees.map_tensors(torch.clone, (args, kwargs)))
            accepted.append(form)
        return run(*args, **kwargs)

    vars(call)["named_buffers"] = getattr(run, "named_buffers", list)
    return call


def as_exported(capture: Capture, call: Call) -> Call:
    """A program that was converted from TorchScript takes every argument, and by position."""
    if capture.stages[0].gives != "torchscript":
        return call
    rest = jit.script_method(capture.artifacts[1], "forward").schema.arguments[1 + len(call.args) :]
    return Call((*call.args, *(call.kwargs.get(a.name, a.default_value) for a in rest)), {})


def _nodes(call: Call) -> dict[str, Any]:
    return dict(trees.walk((call.args, call.kwargs), ""))


def _form(call: Call) -> list[tuple[str, str]]:
    return [(k, repr(n.shape if isinstance(n, torch.Tensor) else n)) for k, n in _nodes(call).items()]


def _ask_program(capture: Capture, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module = next(a for a in capture.artifacts if isinstance(a, torch.export.ExportedProgram)).module()
    with capturing.restoring_state(module), torch.random.fork_rng(devices=[]):
        try:
            module(*args, **kwargs)
        except Exception as error:
            # Any other error is for the real run to show.
            if _REJECTION.matches(message := error_text.text_of(error)):
                raise Unsupported(INPUT_SPECIALIZED, error_text.headline(message)[:200]) from None


def unguarded_assumption(capture: Capture, index: int) -> Rule | None:
    """What export is documented to assume without checking, where call `index` breaks it."""
    example, call = _nodes(capture.example()), _nodes(capture.case.calls()[index])
    if _layouts(example) != _layouts(call):
        return LAYOUT_SPECIALIZED
    for key, node in call.items():
        if isinstance(node, torch.Tensor):
            pairs = zip(example[key].shape, node.shape, strict=True)
            if any(size < 2 <= exported for exported, size in pairs):
                return SMALL_SIZE_SPECIALIZED
    return None


def _layouts(nodes: dict[str, Any]) -> dict[str, Any]:
    tensors = {key: node for key, node in nodes.items() if isinstance(node, torch.Tensor)}
    owners: dict[int, str] = {}
    return {
        key: (tensor.dtype, tensor.dim(), _strides(tensor), owners.setdefault(_storage(tensor), key))
        for key, tensor in tensors.items()
    }


def _storage(tensor: torch.Tensor) -> int:
    return dispatch.storage_id(tensor) or id(tensor)


def _strides(tensor: torch.Tensor) -> Any:
    """The order of the dimensions in memory, and whether there are gaps: what does not change with size."""
    if tensor.layout != torch.strided:
        return tensor.layout
    if tensor.is_contiguous():
        return None
    order = sorted(range(tensor.dim()), key=lambda dim: -tensor.stride()[dim])
    return order, tensor.permute(order).is_contiguous(), [stride == 0 for stride in tensor.stride()]
