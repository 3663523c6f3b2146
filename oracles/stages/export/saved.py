"""A file from torch.export.save."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.utils._pytree as pytree

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.export import guards
from torchtrip.oracles.stages.saved_file import Inputs, Slot
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Stage


def by_spec(
    capture: Capture, slots: Sequence[Slot], keywords: Sequence[str], model: Any, rejected: str
) -> Callable[..., Any]:
    """An export takes some inputs by position, and the last ones by keyword."""

    def run(values: dict[int, Any]) -> Any:
        given, count = list(values.values()), len(slots) - len(keywords)
        return model(*given[:count], **dict(zip(keywords, given[count:], strict=True)))

    return Inputs(capture, slots, takes_containers=True).calling(run, rejected)


def stage(file: str) -> Stage:
    def load(capture: Capture) -> Any:
        with compat_export.raising_what_was_logged():
            return torch.export.load(file)

    def runner(program: Any, capture: Capture) -> Callable[..., Any]:
        names, keywords, examples = _inputs(program)
        slots = [
            Slot(name, x.dtype, tuple(n if isinstance(n, int) else None for n in x.shape))
            if isinstance(x, torch.Tensor)
            else Slot(name)
            for name, x in zip(names, examples, strict=True)
        ]
        return by_spec(capture, slots, keywords, program.module(), guards.REJECTION)

    return saved_file.stage(
        file, "exported", load, runner=runner, settings=compat_export.size_guards_in_python
    )


def _inputs(program: Any) -> tuple[list[str], list[str], list[Any]]:
    """The names of an export's arguments, those that are keywords, and a fake value of each."""
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = zip(program.graph_signature.input_specs, nodes, strict=True)
    given = [node for spec, node in specs if spec.kind.name == "USER_INPUT"]
    args, kwargs = pytree.tree_unflatten(given, program.call_spec.in_spec)
    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None)
    names = list(declared or (getattr(node, "name", "") for node in args))[: len(args)]
    fakes = [getattr(node, "meta", {}).get("val") for node in (*args, *kwargs.values())]
    return [*names, *kwargs], list(kwargs), fakes
