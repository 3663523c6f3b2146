"""Faults to plant in the maintained stack, each with the words that its culprit must have."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

aten: Any = torch.ops.aten


@dataclass(frozen=True)
class Fault:
    path: str
    culprit: tuple[str, ...]
    plant: Callable[[], None]


def _module(name: str) -> Any:
    return importlib.import_module(name)


def _wrap(owner: Any, name: str, broken: Callable[..., Any]) -> None:
    """`broken` is given the real function first."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: broken(real, *args, **kwargs))


def _retarget(graph: Any, old: Any, new: Any) -> None:
    for node in graph.nodes:
        if node.target is old or node.target == old:
            node.target = new


def _dynamo_swaps(old: Any, new: Any) -> None:
    def create_node(real: Any, tracer: Any, kind: str, target: Any, *args: Any, **kwargs: Any) -> Any:
        return real(tracer, kind, new if target is old else target, *args, **kwargs)

    _wrap(_module("torch._dynamo.output_graph").SubgraphTracer, "create_node", create_node)


def _dynamo_forgets_tensor_guards() -> None:
    _wrap(_module("torch._dynamo.guards").GuardBuilder, "TENSOR_MATCH", lambda real, *args, **kwargs: None)


def _functionalization_drops_input_writes() -> None:
    def compiler(real: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        for node in list(module.graph.nodes):
            if node.target is aten.copy_.default and not node.users:
                module.graph.erase_node(node)
        module.recompile()
        return real(module, *args, **kwargs)

    _wrap(_module("torch._dynamo.backends.debugging"), "boxed_nop", compiler)


def _inductor_decomposes(target: Any, function: Callable[..., Any]) -> None:
    _module("torch._inductor.decomposition").decompositions[target] = function


def _export_decomposes(target: Any, function: Callable[..., Any]) -> None:
    def table(real: Any) -> Any:
        return {**real(), target: function}

    _wrap(_module("torch._decomp"), "_core_aten_decompositions_post_autograd", table)


def _inductor_lowers(packet: Any, change: Callable[..., Any]) -> None:
    lowering = _module("torch._inductor.lowering")
    for target in [packet, *(getattr(packet, name) for name in packet.overloads())]:
        if real := lowering.lowerings.get(target):
            lowering.lowerings[target] = lambda *a, real=real, **k: change(lowering, real(*a, **k))


def _inductor_pass(subsystem: str, hook: str, old: Any, new: Any) -> None:
    """As one more of Inductor's own passes, which its bisector can switch off."""
    compile_fx = _module("torch._inductor.compile_fx")
    observer = _module("torch.fx.passes.graph_transform_observer").GraphTransformObserver

    def passes(real: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        observer(module, "simplify_more", subsystem).apply_graph_pass(
            lambda graph: _retarget(graph, old, new)
        )
        module.recompile()
        return real(module, *args, **kwargs)

    _wrap(compile_fx, hook, passes)


def _aoti_halves_constants() -> None:
    def add_constant(real: Any, graph: Any, name: Any, data: Any) -> Any:
        is_weight = graph.aot_mode and data.is_floating_point()
        return real(graph, name, data.half().to(data.dtype) if is_weight else data)

    _wrap(_module("torch._inductor.graph").GraphLowering, "allocate_non_dup_const_name", add_constant)


def _onnx_translates(name: str, other: str) -> None:
    def construct(real: Any, schema: Any, *args: Any, **kwargs: Any) -> Any:
        node = real(schema, *args, **kwargs)
        node.op_type = other if node.op_type == name else node.op_type
        return node

    _wrap(_module("torch.onnx._internal.exporter._building"), "_construct_node", construct)


def _onnx_rewrites_relu() -> None:
    rewriter = _module("onnxscript.rewriter")
    rule = rewriter.pattern.RewriteRule(lambda op, x: op.Relu(x), lambda op, x: op.Abs(x), name="FuseRelu")
    rewriter._DEFAULT_REWRITE_RULES = (*rewriter._DEFAULT_REWRITE_RULES, rule)


def _onnxruntime_optimizer_swaps(name: str, other: str) -> None:
    runtime, onnx = _module("onnxruntime"), _module("onnx")

    def session(real: Any, data: bytes, options: Any, **kwargs: Any) -> Any:
        model = onnx.load_from_string(data)
        if int(options.graph_optimization_level) >= int(runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED):
            for node in model.graph.node:
                node.op_type = other if node.op_type == name else node.op_type
        return real(model.SerializeToString(), options, **kwargs)

    _wrap(runtime, "InferenceSession", session)


def _edge_pass_swaps(old: str, new: str) -> None:
    edge = _module("executorch.exir.dialects._ops").ops.edge.aten

    class FoldMorePass(_module("executorch.exir.pass_base").ExportPass):  # type: ignore[misc]
        def call_operator(self, op: Any, *rest: Any) -> Any:
            return super().call_operator(
                getattr(edge, new).Tensor if op == getattr(edge, old).Tensor else op, *rest
            )

    def to_executorch(real: Any, manager: Any, *args: Any, **kwargs: Any) -> Any:
        return real(manager.transform([FoldMorePass()]), *args, **kwargs)

    _wrap(_module("executorch.exir").EdgeProgramManager, "to_executorch", to_executorch)


def _executorch_runs_another_kernel(name: str, other: str) -> None:
    def named(real: Any, **fields: Any) -> Any:
        return real(**{**fields, "name": other} if fields["name"] == name else fields)

    _wrap(_module("executorch.exir.emit._emitter"), "Operator", named)


def _xnnpack_serializes(name: str, other: str) -> None:
    visitor = _module(f"executorch.backends.xnnpack.operators.op_{name.lower()}")
    setattr(
        visitor,
        f"XNN{name}",
        getattr(_module("executorch.backends.xnnpack.serialization.xnnpack_graph_schema"), f"XNN{other}"),
    )


def _save_shifts_zero_points() -> None:
    def load(real: Any, *args: Any, **kwargs: Any) -> Any:
        program = real(*args, **kwargs)
        for node in program.graph.nodes:
            if "dequantize_per_tensor" in str(node.target):
                node.update_arg(2, node.args[2] + 3)
        program.graph_module.recompile()
        return program

    _wrap(torch.export, "load", load)


def _load_swaps() -> None:
    def load(real: Any, *args: Any, **kwargs: Any) -> Any:
        program = real(*args, **kwargs)
        _retarget(program.graph, aten.relu.default, aten.abs.default)
        program.graph_module.recompile()
        return program

    _wrap(torch.export, "load", load)


def _unflatten_swaps() -> None:
    def unflatten(real: Any, program: Any) -> Any:
        _retarget(program.graph, aten.add.Tensor, aten.sub.Tensor)
        return real(program)

    _wrap(torch.export, "unflatten", unflatten)


_EAGER, _AOT, _PARTITION = (
    f"compile:backend={name}" for name in ("eager", "aot_eager", "aot_eager_decomp_partition")
)
MAINTAINED = {
    "dynamo-tanh-is-sigmoid": Fault(_AOT, ("dynamo",), lambda: _dynamo_swaps(torch.tanh, torch.sigmoid)),
    "dynamo-tensor-guard-missing": Fault(_EAGER, ("dynamo",), _dynamo_forgets_tensor_guards),
    "aot-drops-input-writes": Fault(_AOT, ("aot_autograd",), _functionalization_drops_input_writes),
    "inductor-decomposition": Fault(
        _PARTITION,
        ("decomposition", "gelu"),
        lambda: _inductor_decomposes(
            aten.gelu.default, lambda x, approximate="none": x * (1.702 * x).sigmoid()
        ),
    ),
    "inductor-lowering": Fault(
        "compile", ("lowering", "relu"), lambda: _inductor_lowers(aten.relu, lambda low, y: low.add(y, y))
    ),
    "inductor-post-grad-pass": Fault(
        "compile",
        ("post-grad pass", "simplify_more"),
        lambda: _inductor_pass("post_grad_passes", "post_grad_passes", aten.sub.Tensor, aten.add.Tensor),
    ),
    "aoti-weights-in-half": Fault("export+aoti", ("aoti", "inductor"), _aoti_halves_constants),
    "export-decomposition": Fault(
        "export+decompose",
        ("decomposition", "silu"),
        lambda: _export_decomposes(aten.silu.default, lambda x: x * x.tanh()),
    ),
    "strict-export-sub-is-add": Fault(
        "export-strict", ("export-strict",), lambda: _dynamo_swaps(operator.sub, operator.add)
    ),
    "load-relu-is-abs": Fault("export+save", ("export+save",), _load_swaps),
    "unflatten-add-is-sub": Fault("export+unflatten", ("unflatten",), _unflatten_swaps),
    "quantized-zero-point": Fault("export+quantize+save", ("export+save",), _save_shifts_zero_points),
    "onnx-translation": Fault(
        "export+onnx", ("translation", "tanh"), lambda: _onnx_translates("Tanh", "Atan")
    ),
    "onnx-rewrite-rule": Fault("export+onnx", ("onnxscript optimizer", "FuseRelu"), _onnx_rewrites_relu),
    "onnxruntime-optimizer": Fault(
        "export+onnx",
        ("onnxruntime optimizer", "extended"),
        lambda: _onnxruntime_optimizer_swaps("Sigmoid", "HardSigmoid"),
    ),
    "executorch-pass": Fault("export+executorch", ("FoldMorePass",), lambda: _edge_pass_swaps("sub", "add")),
    "executorch-kernel": Fault(
        "export+executorch",
        ("runtime", "relu"),
        lambda: _executorch_runs_another_kernel("aten::relu", "aten::abs"),
    ),
    "xnnpack-operator": Fault(
        "export+xnnpack", ("xnnpack", "add"), lambda: _xnnpack_serializes("Add", "Subtract")
    ),
}


def plant(name: str) -> None:
    MAINTAINED[name].plant()
