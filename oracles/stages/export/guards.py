"""Tells the calls that an exported program was made for from those that it was not."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import with_state_of
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import REJECTED, Rule, Unsupported

INPUT_SPECIALIZED = Rule(
    "export-input-specialized",
    "the export has baked in a size, a branch on a size or a Python value of the example call, and is not "
    "for this call; remove what pins it, or export once for each kind of input",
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
REJECTION = (
    r"Guard failed: |Expected input (at )?\S+ to |Expected input at |Unexpected number of dimensions"
    r"|Trying to flatten user inputs with exported input tree spec|kwarg keyword mismatch"
    r"|Runtime assertion failed for expression [^u\n]* on node"
)


def guarded(run: Callable[..., Any], capture: Capture, program: Any = None) -> Callable[..., Any]:
    """Asks the program as first exported. A runtime that does not check its inputs may crash on others.

    `program` is for a stage that exports inside its own work, and so has no such artifact.
    """
    accepted = [_form(capture.calls[capture.example_index])]
    checks_inputs = capture.stages[-1].limits.checks_inputs
    is_the_program = program is None and len(capture.stages) == 1

    @functools.cache
    def as_exported() -> tuple[torch.nn.Module, Callable[..., Any]]:
        if program is not None:
            return (module := program.module()), module
        at = next(p for p, a in enumerate(capture.artifacts) if isinstance(a, torch.export.ExportedProgram))
        module = capture.artifacts[at].module()
        return module, capture.run(
            capture.stages[at - 1].running.calling_code, {**capture.names, "model": module}
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        capture.notes[REJECTED] = None
        if (form := _form(Call(args, kwargs))) in accepted:
            return run(*args, **kwargs)
        copied = Call(*trees.map_tensors(torch.clone, (args, kwargs)))
        ask = functools.cache(lambda: _rejection(*as_exported(), copied, capture.writes_state))
        # What checks its inputs itself is run first, and mostly the program need not be asked then.
        if capture.writes_state or not (checks_inputs or is_the_program):
            if not (refusal := ask()):
                accepted.append(form)
                return run(*args, **kwargs)
            if not checks_inputs:
                raise refusal
        capture.notes[REJECTED] = ask if checks_inputs else None
        try:
            return run(*args, **kwargs)
        except Exception as error:
            if not (refusal := ask()):
                raise
            line = error_text.describe(error).line[:200]
            raise (
                INPUT_SPECIALIZED.refusal(f"the file rejects the call: {line}") if checks_inputs else refusal
            ) from None

    return with_state_of(run, call)


def _nodes(call: Call) -> dict[Where, Any]:
    return dict(trees.walk((call.args, call.kwargs)))


def _form(call: Call) -> dict[Where, str]:
    return {key: repr(n.shape if isinstance(n, torch.Tensor) else n) for key, n in _nodes(call).items()}


def _rejection(
    module: torch.nn.Module, run: Callable[..., Any], call: Call, writes_state: bool
) -> Unsupported | None:
    with (
        _restoring_state(module) if writes_state else contextlib.nullcontext(),
        torch.random.fork_rng(devices=[]),
    ):
        try:
            run(*call.args, **call.kwargs)
        except Exception as error:
            # Any other error is for the real run to show.
            if re.search(REJECTION, message := error_text.text_of(error)):
                line = error_text.headline(message)[:200]
                return INPUT_SPECIALIZED.refusal(f"the exported program rejects the call: {line}")
    return None


@contextlib.contextmanager
def _restoring_state(model: torch.nn.Module) -> Iterator[None]:
    """Undo the writes of a run, since every later artifact shares the module's tensors."""
    plain = [value for module in model.modules() for value in vars(module).values()]
    held = [
        *model.parameters(),
        *model.buffers(),
        *(value for value in plain if isinstance(value, torch.Tensor)),
    ]
    saved = [(tensor, tensor.detach().clone()) for tensor in held]
    yield
    for tensor, before in saved:
        if tensor.shape != before.shape:
            tensor.data = before
        elif tensor.layout == torch.strided and not torch.equal(tensor, before):
            tensor.data.copy_(before)


def unguarded_assumption(capture: Capture, index: int) -> Rule | None:
    """What export is documented to assume without checking, where call `index` breaks it."""
    example, call = _nodes(capture.calls[capture.example_index]), _nodes(capture.calls[index])
    if _layouts(example) != _layouts(call):
        return LAYOUT_SPECIALIZED
    for key, node in call.items():
        if isinstance(node, torch.Tensor):
            pairs = zip(example[key].shape, node.shape, strict=True)
            if any(size < 2 <= exported for exported, size in pairs):
                return SMALL_SIZE_SPECIALIZED
    return None


def _layouts(nodes: dict[Where, Any]) -> dict[Where, Any]:
    tensors = {key: node for key, node in nodes.items() if isinstance(node, torch.Tensor)}
    owners: dict[int, Where] = {}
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
