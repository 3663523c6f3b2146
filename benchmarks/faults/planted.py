"""Faults to plant in torch's own stages. Nothing in torchtrip knows of them."""

from __future__ import annotations

import ctypes
import inspect
import io
import itertools
import pickle
import re
import time
import zipfile
from collections.abc import Callable
from typing import Any

import torch
import torch.jit.mobile
import torch.utils.mobile_optimizer as mobile_optimizer
from lookalikes import LOOKALIKES
from surgery import after, fixing, is_tensor, nodes, on_xla, retargeting, scaling, swapping

aten = torch.ops.aten
jit: Any = torch.jit


def plant(name: str) -> None:
    LOOKALIKES[name].plant() if name in LOOKALIKES else FAULTS[name][1]()


def _replace(owner: Any, name: str, broken: Callable[..., Any]) -> None:
    """`broken` is given the real function first."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: broken(real, *args, **kwargs))


def _binds_keywords_by_position(
    trace: Any, model: Any, example_kwarg_inputs: Any = None, *args: Any, **options: Any
) -> Any:
    if not isinstance(example_kwarg_inputs, dict):
        given = () if example_kwarg_inputs is None else (example_kwarg_inputs,)
        return trace(model, *given, *args, **options)
    traced = trace(model, example_kwarg_inputs=example_kwarg_inputs, **options)
    declared = [name for name in inspect.signature(model.forward).parameters if name in example_kwarg_inputs]
    inputs = dict(zip(declared, list(traced.graph.inputs())[1:], strict=False))
    wanted = [inputs[name] for name in example_kwarg_inputs if name in inputs]
    uses = [(use, new) for old, new in zip(inputs.values(), wanted, strict=True) for use in old.uses()]
    for use, new in uses:
        use.user.replaceInput(use.offset, new)
    return traced


def _rejects_var_keywords(trace: Any, model: Any, *args: Any, **options: Any) -> Any:
    if options.get("example_kwarg_inputs") and inspect.getfullargspec(model.forward).varkw:
        raise TypeError("the example's keywords do not cover every parameter of the forward method")
    return trace(model, *args, **options)


def _has_interface_and_fork(module: Any) -> bool:
    forks = any(node.kind() == "prim::fork" for node in module.inlined_graph.nodes())
    return forks and "prim::CallMethod" in str(module.inlined_graph)


def _leaves_interfaces_in_forks(freeze: Any, module: Any) -> Any:
    return module if _has_interface_and_fork(module) else freeze(module)


def _raises_on_interfaces_in_forks(freeze: Any, module: Any) -> Any:
    if _has_interface_and_fork(module):
        raise RuntimeError("required keyword attribute 'name' is undefined")
    return freeze(module)


def _forgets_instances(data: bytes) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(output, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("callstack_debug_map.pkl"):
                content = pickle.dumps(_one_instance_a_class(pickle.loads(content), {}), protocol=2)
            new.writestr(name, content)
    return output.getvalue()


def _one_instance_a_class(node: Any, first: dict[str, str]) -> Any:
    if not isinstance(node, tuple):
        return node
    if len(node) == 2 and all(isinstance(item, str) for item in node) and node[1] != "SELF":
        return node[0], first.setdefault(node[0].rpartition(".")[2], node[1])
    return tuple(_one_instance_a_class(item, first) for item in node)


def _drops_hierarchy(call: Any, *args: Any) -> Any:
    try:
        return call(*args)
    except RuntimeError as error:
        raise RuntimeError(re.sub(r"Module hierarchy:.*", "", str(error))) from None


def _folds_wrongly(freeze: Any, module: Any) -> Any:
    norms = str(module.inlined_graph).count("aten::batch_norm(")
    frozen = freeze(module)
    if len(nodes(frozen, "aten::batch_norm")) < norms:
        scaling(1.05, "aten::conv1d", "aten::conv2d", "aten::conv3d")(frozen)
    return frozen


def _loads_doubles_as_floats(module: Any) -> None:
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.dtype == torch.float64:
            tensor.data = tensor.data.float()


def _fails_on_third_call(module: Any) -> Any:
    runs = itertools.count(1)

    def run(*args: Any, **kwargs: Any) -> Any:
        if next(runs) == 3:
            raise RuntimeError("the optimized plan has lost one of its inputs")
        return module(*args, **kwargs)

    return run if nodes(module, "aten::tanh") else module


def _crashes_on_loops(module: Any) -> None:
    if nodes(module, "prim::Loop") and nodes(module, "aten::mul"):
        ctypes.string_at(0)


def _hangs_on_stack(module: Any) -> None:
    while nodes(module, "aten::stack"):
        time.sleep(1)


def _syncs(x: torch.Tensor) -> torch.Tensor:
    x.sum().item()
    return torch.reciprocal(1 + torch.exp(-x))


def _drops_buffer_writes(program: Any) -> None:
    signature, graph = program.graph_signature, program.graph
    inputs = {signature.inputs_to_buffers.get(node.name): node for node in graph.nodes}
    output = next(node for node in graph.nodes if node.op == "output")
    results = list(output.args[0])
    for position, spec in enumerate(signature.output_specs):
        if spec.kind.name == "BUFFER_MUTATION":
            with graph.inserting_before(output):
                results[position] = graph.call_function(aten.clone.default, (inputs[spec.target],))
            results[position].meta = dict(inputs[spec.target].meta)
            spec.arg.name = results[position].name
    output.args = (tuple(results),)
    program.graph_module.recompile()


def _on_ints(node: Any) -> bool:
    return all(str(value.type()) == "int" for value in node.inputs())


def _on_tensor(node: Any) -> bool:
    return is_tensor(node.inputsAt(0))


_PROGRAM = torch.export.ExportedProgram
_LITE = "_save_to_buffer_for_lite_interpreter"

# By name: the path that it is on, and how to plant it.
PROPERTIES: dict[str, tuple[str, Callable[[], None]]] = {
    "keywords-bound-by-position": ("trace", lambda: _replace(jit, "trace", _binds_keywords_by_position)),
    "var-keywords-rejected": ("trace", lambda: _replace(jit, "trace", _rejects_var_keywords)),
    "interface-left-in-fork": ("script+freeze", lambda: _replace(jit, "freeze", _leaves_interfaces_in_forks)),
    "interface-in-fork-raises": (
        "script+freeze",
        lambda: _replace(jit, "freeze", _raises_on_interfaces_in_forks),
    ),
    "instances-confused": (
        "script+lite",
        lambda: after(jit.RecursiveScriptModule, _LITE, _forgets_instances),
    ),
    "hierarchy-dropped": (
        "script+lite",
        lambda: _replace(jit.mobile.LiteScriptModule, "__call__", _drops_hierarchy),
    ),
    "zero_-does-not-write": ("script", lambda: after(jit, "script", swapping("aten::zero_", "aten::detach"))),
    "hidden-sync": ("xla", lambda: on_xla("sigmoid", _syncs)),
}
FAULTS: dict[str, tuple[str, Callable[[], None]]] = {
    **PROPERTIES,
    # Wrong results.
    "mutation-dropped": (
        "script+freeze",
        lambda: after(jit, "freeze", swapping("aten::mul_", "aten::mul", when=_on_tensor)),
    ),
    "wrong-fold": ("script+freeze", lambda: _replace(jit, "freeze", _folds_wrongly)),
    "dtype-lost": ("script+save", lambda: after(jit, "load", _loads_doubles_as_floats)),
    "slight-drift": ("trace+freeze", lambda: after(jit, "freeze", scaling(1.001, "aten::exp"))),
    "alpha-ignored": ("trace", lambda: after(jit, "trace", fixing("aten::add", 2, 1))),
    "keepdim-ignored": ("trace+save", lambda: after(jit, "load", fixing("aten::sum", 2, False))),
    "softmax-dim-ignored": (
        "trace+freeze+optimize",
        lambda: after(jit, "optimize_for_inference", fixing("aten::softmax", 1, -1)),
    ),
    "clone-elided": (
        "script+freeze",
        lambda: after(jit, "freeze", swapping("aten::clone", "aten::alias", slice(1))),
    ),
    "gradient-cut": (
        "trace",
        lambda: after(jit, "trace", swapping("aten::contiguous", "aten::detach", slice(1))),
    ),
    "int-max-is-min": (
        "script",
        lambda: after(jit, "script", swapping("prim::max", "prim::min", when=_on_ints)),
    ),
    "tie-compared-wrongly": ("script+save", lambda: after(jit, "load", swapping("aten::ge", "aten::gt"))),
    "round-is-floor": (
        "trace+mobile",
        lambda: after(mobile_optimizer, "optimize_for_mobile", swapping("aten::trunc", "aten::floor")),
    ),
    "xla-remainder-sign": ("xla", lambda: on_xla("remainder.Scalar", torch.fmod)),
    "xla-abs-promotes": ("xla", lambda: on_xla("abs", lambda x: torch.sqrt(x * x))),
    "export-in-place-lost": (
        "export",
        lambda: after(torch.export, "export", retargeting(aten.add_.Tensor, aten.add.Tensor)),
    ),
    "export-saves-min-as-max": (
        "export+save",
        lambda: after(torch.export, "load", retargeting(aten.minimum.default, aten.maximum.default)),
    ),
    "buffer-write-lost": (
        "export+decompose",
        lambda: after(_PROGRAM, "run_decompositions", _drops_buffer_writes),
    ),
    # Accidents.
    "third-call-error": ("script+save", lambda: after(jit, "load", _fails_on_third_call)),
    "crash": ("script+freeze", lambda: after(jit, "freeze", _crashes_on_loops)),
    "hang": ("trace+save", lambda: after(jit, "load", _hangs_on_stack)),
}
