"""Private names of TorchScript."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

_C: Any = torch._C


# torch 2.16 has these only in their private modules.
_HOMES = {
    **dict.fromkeys(("script", "script_method", "interface"), "_script"),
    **dict.fromkeys(("trace", "trace_module"), "_trace"),
    **dict.fromkeys(("freeze", "optimize_for_inference"), "_freeze"),
    **dict.fromkeys(("save", "load"), "_serialization"),
    **dict.fromkeys(("fork", "wait"), "_async"),
}


def public_names_code(source: str | None) -> str:
    """Lines that put back the public names that `source` uses, on a torch that lacks them."""
    used = [name for name in _HOMES if source is None or re.search(rf"\bjit\.{name}\b", source)]
    lines = [f"    torch.jit.{name} = torch.jit.{_HOMES[name]}.{name}" for name in used]
    guard = 'if not hasattr(torch.jit, "script"):  # newer torch has only the private names'
    return "\n".join((guard, *lines)) if used else ""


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
    is_module = isinstance(module, torch.jit.ScriptModule)
    return is_module and not module._c._has_method("forward") and module._c._has_method("forward__0")


def script_method(module: Any, name: str) -> Any:
    return module._c._get_method(name)


def optimized_graphs(module: Any) -> list[Any]:
    """The graphs that have run in place of forward's. Each differentiable part has an executor of its own."""

    def visit(state: Any) -> Iterator[Any]:
        for plan in state.execution_plans.values():
            yield plan.graph
            # An executor that has made no plan yet raises.
            with contextlib.suppress(RuntimeError):
                for inner in plan.code.differentiable_op_executor_states():
                    yield from visit(inner)

    with contextlib.suppress(RuntimeError):
        return list(visit(module.get_debug_state()))
    return []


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


def nnc_settings() -> list[tuple[Callable[[], Any], Callable[[Any], object]]]:
    return [
        (_C._jit_can_fuse_on_cpu, _C._jit_override_can_fuse_on_cpu),
        (_C._jit_get_te_must_use_llvm_cpu, _C._jit_set_te_must_use_llvm_cpu),
    ]


def why_no_onednn_fusion() -> str | None:
    if hasattr(_C, "_jit_set_llga_enabled") and torch.backends.mkldnn.is_available():
        return None
    return f"torch {torch.__version__} is built without oneDNN Graph. Use --python with an x86 build."


def returning_every_tensor(module: Any) -> tuple[Callable[..., Any], list[tuple[str, list[str]]]]:
    """A TorchScript module's forward, which returns its own result and a copy of each tensor on the way.

    With it comes, for each of those, the scope in which it is made and the scopes in which it is read.
    """
    graph = module.inlined_graph.copy()
    copies, scopes = [], []
    # Each is copied at once, since a later node may write to it.
    for node in list(graph.nodes()):
        for value in node.outputs():
            if value.type().kind() == "TensorType" and node.kind() not in ("prim::Constant", "prim::GetAttr"):
                scopes.append((_scope(node), [_scope(use.user) for use in value.uses()]))
                graph.setInsertPoint(node)
                nothing = graph.insertConstant(None)
                copy = graph.create("aten::clone", [value, nothing]).insertAfter(node)
                copies.append(copy.output().setType(_C.TensorType.get()))
    for copy in copies:
        graph.registerOutput(copy)
    graph.makeMultiOutputIntoTuple()
    function = _C._create_function_from_graph("forward", graph)
    return lambda *args: function(module._c, *args), scopes


def _scope(node: Any) -> str:
    """A trace has "__module.a/__module.a.b", and a script "a(Block).b(Linear)"."""
    traced = node.scopeName().rpartition("/")[2].removeprefix("__module.")
    return str(traced or re.sub(r"\([^)]*\)", "", node.getModuleHierarchy()).strip("."))
