"""`trace`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.stages import adapters, capturing
from torchtrip.oracles.stages.torchscript import graphs
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unsupported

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


def _trace(model: torch.nn.Module, capture: Capture) -> Any:
    example = capture.example()
    for key, node in trees.walk([*example.args, *example.kwargs.values()], "argument"):
        if not _is_traceable(node):
            raise Unsupported(NON_TENSOR_INPUT, f"{key} is {node!r}")
    output = capturing.example_output(capture)
    if output and not any(isinstance(node, torch.Tensor) for node in output):
        raise Unsupported(NO_TENSOR_OUTPUT)
    if not _is_traceable_output(output):
        capturing.return_tensors_only(model, capture)
    inputs: dict[str, Any] = {"example_inputs": example.args}
    if example.kwargs:
        inputs = {"example_kwarg_inputs": _keywords(example, model)}
    with capturing.restoring_state(model):
        # The tracer's own check runs the model twice more, and is looser than ours.
        return torch.jit.trace(model, **inputs, check_trace=False, strict=False)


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


def _adapter_code(capture: Capture) -> str:
    return "" if _is_traceable_output(capturing.example_output(capture)) else adapters.tensors_hook(capture)


def _keywords(call: Call, model: torch.nn.Module) -> dict[str, Any]:
    names = capturing.positional_names(model)
    if unbound := [name for name in call.kwargs if name not in names]:
        raise Unsupported(KEYWORD, ", ".join(unbound))
    if len(call.args) > len(names):
        raise Unsupported(KEYWORD, "keywords beside *args")
    return capturing.by_keyword(call, names)


def calling_as_traced(call: Callable[..., Any], capture: Capture) -> Callable[..., Any]:
    """A trace's schema lacks the parameters that its example left out, so positions no longer fit."""
    if capture.stages[0].name != "trace":
        return call
    names = capturing.positional_names(capture.artifacts[0])
    by_keyword = bool(capture.example().kwargs)

    def run(*args: Any, **kwargs: Any) -> Any:
        if by_keyword and len(args) <= len(names):
            return call(**capturing.by_keyword(Call(args, kwargs), names))
        return call(*args, **kwargs)

    vars(run)["named_buffers"] = getattr(call, "named_buffers", list)
    return run


_CODE = """if list(model.buffers()):
    state = {name: value.clone() for name, value in model.state_dict().items()}
if kwargs:
    import inspect
    inputs = {**kwargs, **dict(zip(inspect.signature(model.forward).parameters, args))}
    model = torch.jit.trace(model, example_kwarg_inputs=inputs, check_trace=False, strict=False)
else:
    model = torch.jit.trace(model, args, check_trace=False, strict=False)
if list(model.buffers()):
    model.load_state_dict(state, strict=False)  # tracing ran the model"""

STAGES = (
    Stage(
        "trace",
        MODULE,
        "torchscript",
        _trace,
        runner=calling_as_traced,
        probe=jit.why_no_torchscript,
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
        loses=frozenset({Aspect.ATTRIBUTES}),
        code=_CODE,
        adapter_code=_adapter_code,
        simpler=("script",),
        graph=graphs.text,
        fingerprint=graphs.fingerprint,
        specialized=SPECIALIZED,
    ),
)
