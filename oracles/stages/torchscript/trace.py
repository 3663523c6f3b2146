"""`trace`: torch.jit.trace, by keyword if the example has keywords."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from torchtrip.oracles.compare import summary
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.torchscript import family, graphs
from torchtrip.oracles.types import words
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Rule

SPECIALIZED = Rule(
    "trace-specialized",
    "the trace has baked in a branch, a size or a value of the example call, and is wrong for other calls; "
    "script that part, or trace once for each kind of input",
)
NON_TENSOR_INPUT = Rule("trace-non-tensor-input", "the tracer takes only tensors and containers of tensors")
KEYWORD = Rule(
    "trace-keyword-only",
    "the tracer binds keywords only to ordinary parameters, not to keyword-only ones or **kwargs",
)
NO_TENSOR_OUTPUT = Rule(
    "trace-no-tensor-output", "the model returns no tensor, so a trace has nothing to record"
)
MIXED_CONTAINER = Rule(
    "trace-mixed-container",
    "the lists and dicts that the tracer takes must hold values of one type",
    r"Tracer cannot infer type of.*(inputs to traced functions must have consistent type|must have entries)",
)
SCALAR_LIST = Rule(
    "trace-scalar-list",
    "the tracer cannot record an operator's argument that is a list of arbitrary numbers, and says so",
    r"Tracing a list of arbitrary type is currently not supported",
)
GRAD_CONSTANT = Rule(
    "trace-constant-needs-grad",
    "a tensor that requires grad must be a parameter or an input to be traced",
    r"Cannot insert a Tensor that requires grad as a constant",
)
CONTROL_FLOW_OPERATOR = Rule(
    "trace-control-flow-operator",
    "torch.cond and its kin are for export and torch.compile, and the tracer does not take them",
    r"using FX to torch.jit.trace a dynamo-optimized function",
)


def _code(capture: Capture) -> str:
    example, model = capture.calls[capture.example_index], capture.artifacts[0]
    for where, node in trees.walk({**dict(enumerate(example.args)), **example.kwargs}, ("input",)):
        if not _is_traceable(node):
            raise NON_TENSOR_INPUT.refusal(f"{words.place(where)} is {words.value(summary.value(node))}")
    if source.returns_no_tensor(capture):
        raise NO_TENSOR_OUTPUT.refusal()
    inputs = f"example_kwarg_inputs={_keywords(example, model)}" if example.kwargs else "args"
    output, hook = source.example_output(capture), ""
    if not _is_traceable_output(output):
        output, hook = [], source.tensors_hook(capture)
    has_containers = any(isinstance(node, trees.Branch) and node.kind != "tuple" for node in output)
    # The tracer's own check runs the model twice more, and is looser than ours.
    strictness = ", strict=False" if has_containers else ""
    tracing = f"model = torch.jit.trace(model, {inputs}, check_trace=False{strictness})"
    return lines(hook, _keeping_state(model, tracing) if capture.writes_state else tracing)


def _keeping_state(model: torch.nn.Module, tracing: str) -> str:
    """Tracing runs the model, and the trace shares its tensors."""
    plain = [value for module in model.modules() for value in vars(module).values() if torch.is_tensor(value)]
    has_sparse = any(x.layout != torch.strided for x in (*model.parameters(), *model.buffers(), *plain))
    condition = " if x.layout == torch.strided" if has_sparse else ""
    return lines(
        "held = [*model.parameters(), *model.buffers()]",
        plain and "held += [x for m in model.modules() for x in vars(m).values() if torch.is_tensor(x)]",
        f"held = [(x, x.detach().clone()) for x in held{condition}]",
        tracing,
        "for x, before in held:  # tracing ran the model",
        "    if not torch.equal(x, before):",
        "        x.data = x.data.copy_(before) if x.shape == before.shape else before",
    )


def _is_traceable(node: Any) -> bool:
    return isinstance(node, torch.Tensor) or (
        isinstance(node, trees.Branch) and node.kind in ("tuple", "list", "dict")
    )


def _is_traceable_output(nodes: list[Any]) -> bool:
    """Tuples may nest, but a traced list or dict holds only tensors, and at least one."""
    for position, node in enumerate(nodes):
        if not _is_traceable(node):
            return False
        if isinstance(node, trees.Branch) and node.kind != "tuple":
            items = nodes[position + 1 : position + 1 + len(node.keys)]
            if not items or not all(isinstance(item, torch.Tensor) for item in items):
                return False
    return True


def _keywords(call: Call, model: torch.nn.Module) -> str:
    """All of a call's arguments by name, its own keywords first and in their own order."""
    names = _positional_names(model)
    if unbound := [name for name in call.kwargs if name not in names]:
        raise KEYWORD.refusal(", ".join(unbound))
    if len(call.args) > len(names):
        raise KEYWORD.refusal("keywords beside *args")
    by_name = "".join(
        f", {name!r}: args[{position}]" for position, name in enumerate(names[: len(call.args)])
    )
    return f"{{**kwargs{by_name}}}" if by_name else "kwargs"


def _positional_names(model: torch.nn.Module) -> list[str]:
    """The parameters of forward that take a value either by position or by keyword."""
    parameters = inspect.signature(model.forward).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]


def _calling_as_traced(capture: Capture) -> str:
    """A trace's schema lacks the parameters that its example left out, so positions no longer fit."""
    most = max(len(call.args) for call in capture.calls)
    if not (capture.calls[capture.example_index].kwargs and most):
        return ""
    names = _positional_names(capture.artifacts[0])
    return source.wrapper(
        capture,
        "traced",
        most > len(names) and f"if len(args) > {len(names)}:\n    return traced(*args, **kwargs)",
        f"return traced(**kwargs, **dict(zip({names[:most]}, args)))",
    )


STAGE = family.stage(
    "trace",
    takes=MODULE,
    code=_code,
    calling_code=_calling_as_traced,
    rules=(
        SPECIALIZED,
        NON_TENSOR_INPUT,
        KEYWORD,
        NO_TENSOR_OUTPUT,
        MIXED_CONTAINER,
        GRAD_CONSTANT,
        SCALAR_LIST,
        CONTROL_FLOW_OPERATOR,
    ),
    loses={Aspect.ATTRIBUTES},
    simpler="script",
    fingerprint=graphs.fingerprint,
    specialized=SPECIALIZED,
    tags=("jit", "traced"),
    groups={"default": "trace", "torchscript": "trace"},
)
