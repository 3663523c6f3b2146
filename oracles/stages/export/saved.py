"""A file from torch.export.save."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import caches
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.export import guards
from torchtrip.oracles.stages.saved_file import Inputs, Slot
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Stage


def by_spec(
    capture: Capture, slots: Sequence[Slot], spec: Any, model: Any, rejected: str
) -> Callable[..., Any]:
    """An export takes some inputs by position, and the last ones by keyword. `spec` is the tree of them."""
    keywords, parts = compat_export.children(spec)[1].context, arguments(spec)
    templates = {template[0]: template for template in capture.case.caches.values()}

    def run(values: dict[int, Any]) -> Any:
        given = [
            caches.restored_cache(templates[part.type], value) if part.type in templates else value
            for part, value in zip(parts, values.values(), strict=True)
        ]
        count = len(slots) - len(keywords)
        result = model(*given[:count], **dict(zip(keywords, given[count:], strict=True)))
        return caches.with_plain_caches(result) if templates else result

    return Inputs(capture, slots, takes_containers=True).calling(run, rejected)


def arguments(spec: Any) -> list[Any]:
    """The tree of each argument, the positional ones first."""
    return [part for half in compat_export.children(spec) for part in compat_export.children(half)]


def stage(file: str) -> Stage:
    name = saved_file.model_name(file, r"/models/([^/]+)\.json$")

    def load(capture: Capture) -> Any:
        with compat_export.raising_what_was_logged():
            return torch.export.load(file) if name == "model" else compat_export.load_program(file, name)

    def runner(program: Any, capture: Capture) -> Callable[..., Any]:
        names, examples = _inputs(program)
        slots = [
            Slot(name, x.dtype, tuple(n if isinstance(n, int) else None for n in x.shape))
            if isinstance(x, torch.Tensor)
            else Slot(name)
            for name, x in zip(names, examples, strict=True)
        ]
        model = by_spec(
            capture, slots, program.call_spec.in_spec, module := program.module(), guards.REJECTION
        )
        return saved_file.with_buffers(capture, module, model)

    return saved_file.stage(
        file, "exported", load, runner=runner, settings=compat_export.size_guards_in_python
    )


def _inputs(program: Any) -> tuple[list[str], list[Any]]:
    """The names of an export's arguments, and a fake value of each that is one tensor."""
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = zip(program.graph_signature.input_specs, nodes, strict=True)
    given = [node for spec, node in specs if spec.kind.name == "USER_INPUT"]
    leaves = []
    for part in arguments(tree := program.call_spec.in_spec):
        leaves.append(given[0] if part.type is None else None)
        del given[: part.num_leaves]
    keywords = compat_export.children(tree)[1].context
    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None)
    names = list(declared or (getattr(node, "name", "") for node in leaves))[: len(leaves) - len(keywords)]
    return [*names, *keywords], [node and node.meta.get("val") for node in leaves]
