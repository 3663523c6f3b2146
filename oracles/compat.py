"""Every private torch name and every difference between versions. Capabilities are probed, never versions."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._python_dispatch

_C: Any = torch._C


class TorchDispatchMode(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]


def missing_package(*modules: str, extra: str) -> str | None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            return f"{module} is not installed. Install torchtrip's `{extra}` extra, or use --python."
    return None


# Tensors, modules and operators


def storage_id(tensor: torch.Tensor) -> int:
    """The same for tensors that share memory, and 0 for one that has no storage."""
    try:
        return int(tensor.untyped_storage()._cdata)
    except (RuntimeError, NotImplementedError):
        return 0


@functools.cache
def module_internals() -> frozenset[str]:
    """The attributes that torch keeps on modules for its own use."""
    return frozenset((*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"))


@functools.cache
def operator_name(func: Any) -> str:
    """`add` for aten::add.Tensor, aten::add_.Scalar and aten::add.out alike."""
    return str(func._schema.name).split("::")[1].rstrip("_")


@functools.cache
def is_view(func: Any) -> bool:
    return bool(func.is_view) or torch.Tag.inplace_view in func.tags


def draws_random_numbers(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Operators such as dropout and attention are random only for some arguments."""
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    named = named_arguments(func, args, kwargs)
    idle = named.get("train") is False or named.get("training") is False
    return not (idle or named.get("dropout_p") == 0 or named.get("dropout") == 0)


def decomposition(func: Any) -> Callable[..., Any] | None:
    """torch's own way to write an operator with simpler ones. None for a core operator, a view or a write."""
    if torch.Tag.core in func.tags or is_view(func) or func._schema.is_mutable:
        return None
    table: dict[Any, Callable[..., Any] | None] = importlib.import_module("torch._decomp").decomposition_table
    # `decompose` returns NotImplemented for an operator with a kernel of its own.
    steps: Callable[..., Any] = table.get(func) or func.decompose
    return steps


def primitive_in_aten(func: Any) -> Callable[..., Any] | None:
    """Decompositions end in `prims` operators, each of which runs as a few ATen ones."""
    return getattr(func, "impl_aten", None)


def is_in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def has_dynamic_shape(func: Any, args: Any) -> bool:
    if operator_name(func) == "index":
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    return torch.Tag.dynamic_output_shape in func.tags


def named_arguments(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    declared = func._schema.arguments
    defaults = {
        argument.name: argument.default_value for argument in declared if argument.has_default_value()
    }
    return {
        **defaults,
        **{argument.name: value for argument, value in zip(declared, args, strict=False)},
        **kwargs,
    }


def written_arguments(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    """What an operator writes to and does not return. Batch norm's schema does not admit to its writes."""
    if not func._schema.returns:
        written = [a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
    else:
        written = ["running_mean", "running_var"] if named.get("training") else []
    return [named[name] for name in written if isinstance(named.get(name), torch.Tensor)]


@contextlib.contextmanager
def plain_control_flow() -> Iterator[None]:
    """torch.cond compiles its branches and refuses dispatch modes. This is its documented meaning."""

    def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        return true_fn(*operands) if pred else false_fn(*operands)

    original = torch.cond
    vars(torch)["cond"] = cond
    try:
        yield
    finally:
        vars(torch)["cond"] = original


# TorchScript


def why_no_torchscript() -> str | None:
    if all(hasattr(torch.jit, name) for name in ("trace", "script", "freeze", "save", "load")):
        return None
    return (
        f"torch {torch.__version__} has removed TorchScript's public API. Use --python with an older torch."
    )


def why_no_mobile_optimizer() -> str | None:
    try:
        if importlib.import_module("torch.backends.xnnpack").enabled:
            return None
    except ImportError:
        pass
    return f"torch {torch.__version__} is built without XNNPACK. Use --python with torch 2.9 or older."


def forget_compiled_classes() -> None:
    """The JIT keeps every class it has seen: 0.6 MB a case. This drops a user's own classes too."""
    recursive, state = sys.modules.get("torch.jit._recursive"), sys.modules.get("torch.jit._state")
    if recursive and state:
        _C._jit_clear_class_registry()
        forget_module_types()
        state._clear_class_state()
    if "torch._dynamo" in sys.modules and _dynamo_was_used():
        torch.compiler.reset()


def forget_module_types() -> None:
    """A failed script leaves its type half built, and the next attempt would fail on that instead."""
    recursive = sys.modules["torch.jit._recursive"]
    vars(recursive)["concrete_type_store"] = recursive.ConcreteTypeStore()


def _dynamo_was_used() -> bool:
    return bool(sys.modules["torch._dynamo.convert_frame"].input_codes.seen)


def forget_optimized_plans(module: Any) -> None:
    """Scripted modules of one class share their executor, and with it the plans made under other settings."""
    with contextlib.suppress(RuntimeError):
        module._c._get_method("forward")._debug_flush_compilation_cache()


def has_overloaded_forward(module: Any) -> bool:
    return not module._c._has_method("forward") and module._c._has_method("forward__0")


def script_method(module: Any, name: str) -> Any:
    return module._c._get_method(name)


def inline_calls(graph: Any) -> None:
    _C._jit_pass_inline(graph)


def jit_pass(name: str) -> Callable[..., Any] | None:
    found: Callable[..., Any] | None = getattr(_C, f"_jit_pass_{name}", None)
    return found


def on_script_module(name: str, *arguments: Any) -> Callable[[Any], Any] | None:
    """The pass `name` of torch._C as a function of a script module, whether it copies or works in place."""
    function = getattr(_C, name, None)
    if function is None:
        return None

    def run(module: Any) -> Any:
        result = function(module._c, *arguments)
        return module if result is None else sys.modules["torch.jit._recursive"].wrap_cpp_module(result)

    return run


@contextlib.contextmanager
def nnc_fusion() -> Iterator[None]:
    """No wheel has LLVM, so NNC fuses on the CPU only when it is told to interpret its kernels."""
    before = _C._jit_can_fuse_on_cpu(), _C._jit_get_te_must_use_llvm_cpu()
    _C._jit_override_can_fuse_on_cpu(True)
    _C._jit_set_te_must_use_llvm_cpu(False)
    try:
        yield
    finally:
        _C._jit_override_can_fuse_on_cpu(before[0])
        _C._jit_set_te_must_use_llvm_cpu(before[1])


def why_no_onednn_fusion() -> str | None:
    if hasattr(_C, "_jit_set_llga_enabled") and torch.backends.mkldnn.is_available():
        return None
    return f"torch {torch.__version__} is built without oneDNN Graph. Use --python with an x86 build."


# The lite interpreter


def save_lite(module: Any, *, debug_info: bool = False, flatbuffer: bool = False) -> bytes:
    return bytes(
        module._save_to_buffer_for_lite_interpreter(
            _save_mobile_debug_info=debug_info, _use_flatbuffer=flatbuffer
        )
    )


def load_lite(data: bytes) -> Any:
    return importlib.import_module("torch.jit.mobile")._load_for_lite_interpreter(io.BytesIO(data))


def backport_lite(data: bytes, version: int) -> bytes:
    return bytes(
        importlib.import_module("torch.jit.mobile")._backport_for_mobile_to_buffer(io.BytesIO(data), version)
    )


# XLA


def why_no_xla() -> str | None:
    if importlib.util.find_spec("torch_xla") is None:
        return (
            "torch_xla is not installed. It has wheels for Linux on x86-64 only, and 2.9.0 is the newest: "
            "install it beside the torch of the same version, or use --python."
        )
    try:
        import_for_stage("torch_xla")
        # Before eager's first backward: see xla_can_differentiate.
        xla_device()
    except Exception as error:
        return (
            f"torch_xla does not start beside torch {torch.__version__}; their versions must match: {error}"
        )
    return None


def import_for_stage(module: str) -> Any:
    if module.startswith("torch_xla"):
        os.environ.setdefault("PJRT_DEVICE", "CPU")
        # The default cache grows without end on ever new programs.
        os.environ.setdefault("XLA_COMPILATION_CACHE_SIZE", "16")
        # We sync only a call's own tensors. Reusing their old memory would free what other tensors need.
        os.environ.setdefault("XLA_ENABLE_PARAM_ALIASING", "0")
        if "torch_xla" not in sys.modules:
            with _undoing_xla_patches():
                importlib.import_module("torch_xla")
    return importlib.import_module(module)


@contextlib.contextmanager
def _undoing_xla_patches() -> Iterator[None]:
    """Importing torch_xla changes eager and export too: its nn.GRU does not run on the CPU."""
    patched = (
        ("torch.nn", "GRU"),
        ("torch.nn.utils", "clip_grad_norm_"),
        ("torch._dynamo.config", "automatic_dynamic_shapes"),
        ("torch._dynamo.config", "specialize_float"),
        ("torch._functorch.config", "view_replay_for_aliased_outputs"),
    )
    owners = [(importlib.import_module(module), name) for module, name in patched]
    saved = [(owner, name, getattr(owner, name)) for owner, name in owners if hasattr(owner, name)]
    try:
        yield
    finally:
        for owner, name, value in saved:
            setattr(owner, name, value)


@functools.cache
def xla_device() -> Any:
    return import_for_stage("torch_xla.core.xla_model").xla_device()


@functools.cache
def xla_can_differentiate() -> bool:
    """Autograd counts the devices at its first backward, and fails on any that come later."""
    leaf = torch.zeros((), device=xla_device(), requires_grad=True)
    try:
        with torch.enable_grad():
            torch.autograd.grad(leaf + 1, leaf)
    except RuntimeError:
        return False
    return True


def xla_metrics() -> Any:
    return import_for_stage("torch_xla.debug.metrics")


def xla_seed(value: int) -> None:
    import_for_stage("torch_xla.core.xla_model").set_rng_state(value)


def xla_graph(tensors: list[torch.Tensor]) -> str:
    on_device = [tensor for tensor in tensors if tensor.device.type == "xla"]
    return str(import_for_stage("torch_xla")._XLAC._get_xla_tensors_text(on_device))


def xla_sync(tensors: list[torch.Tensor]) -> None:
    on_device = [tensor for tensor in tensors if tensor.device.type == "xla"]
    import_for_stage("torch_xla")._XLAC._xla_sync_multi(on_device, devices=[], wait=True, sync_xla_data=True)
