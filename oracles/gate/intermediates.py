"""Makes a converted model show the tensors that it computes on the way to its result."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.names import leaves_module
from torchtrip.oracles.types.stage import Intermediate

# What the last call computed.
Seen = list[Intermediate]


def showing(capture: Capture, seen: Seen) -> Callable[..., Any] | None:
    """The converted model, made to fill `seen` at each call. None for a format with no graph to look at."""
    last, artifact = capture.stages[-1], capture.artifacts[-1]
    file, names = capture.notes.get(saved_file.FILE), dict(capture.names)
    if last.diagnosis.intermediates:
        artifact = last.diagnosis.intermediates(file or artifact, names, seen)
    elif isinstance(artifact, torch.export.ExportedProgram):
        artifact = _exported(artifact, seen)
    elif last.gives == "torchscript" or (file and last.gives == "lite"):
        artifact = _torchscript(torch.jit.load(file) if last.gives == "lite" else artifact, seen)
    else:
        return None
    if not last.running.apply:
        artifact = capture.run(capture.runner_source(), {**names, "model": artifact})
    return last.running.runner(artifact, capture)


def _exported(program: Any, seen: Seen) -> Any:
    module = program.module()

    def scope(node: Any) -> str:
        stack = list((node.meta.get("nn_module_stack") or {}).values())
        return str(stack[-1][0]) if stack else ""

    def record(value: Any, made_in: str, read_in: tuple[str, ...]) -> None:
        seen.extend(Intermediate(x.detach().clone(), made_in, read_in) for x in trees.tensors(value))

    for node in [node for node in module.graph.nodes if node.op == "call_function"]:
        facts = node, scope(node), tuple(map(scope, node.users))
        if not leaves_module(*facts[1:]):
            continue
        with module.graph.inserting_after(node):
            module.graph.call_function(record, facts)
    module.recompile()
    module.register_forward_pre_hook(lambda module, args: seen.clear())
    stand_in = copy.copy(program)
    stand_in.module = lambda: module
    return stand_in


def _torchscript(module: Any, seen: Seen) -> Any:
    function, scopes = jit.returning_every_tensor(module)
    declared = module.forward.schema.arguments[1:]

    def call(*args: Any, **kwargs: Any) -> Any:
        rest = (kwargs.get(argument.name, argument.default_value) for argument in declared[len(args) :])
        result, *tensors = function(*args, *rest)
        pairs = zip(tensors, scopes, strict=True)
        seen[:] = [Intermediate(x.detach().to_dense(), made, tuple(read)) for x, (made, read) in pairs]
        return result

    vars(call)["forward"] = module.forward
    return call
