"""The private names that it takes to load a saved model, and to look inside it."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._pytree

_C: Any = torch._C
_PYTREE: Any = torch.utils._pytree


def _positions_and_keywords(spec: Any) -> tuple[int, list[str]]:
    args, kwargs = _PYTREE.tree_unflatten([None] * spec.num_leaves, spec)
    return len(args), list(kwargs)


def exported_inputs(program: Any) -> tuple[list[str], list[str], list[Any]]:
    """The names of an export's arguments, those that are keywords, and a fake value of each."""
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = zip(program.graph_signature.input_specs, nodes, strict=True)
    given = [node for spec, node in specs if spec.kind.name == "USER_INPUT"]
    args, kwargs = _PYTREE.tree_unflatten(given, program.call_spec.in_spec)
    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None)
    names = list(declared or (getattr(node, "name", "") for node in args))[: len(args)]
    fakes = [getattr(node, "meta", {}).get("val") for node in (*args, *kwargs.values())]
    return [*names, *kwargs], list(kwargs), fakes


def why_no_aoti_loader() -> str | None:
    if not hasattr(importlib.import_module("torch._inductor"), "aoti_load_package"):
        return f"torch {torch.__version__} has no AOTInductor packages. Use --python with a newer torch."
    return None


def load_aoti(file: str) -> Any:
    # The loader uses this module without importing it.
    importlib.import_module("torch._inductor.codecache")
    return importlib.import_module("torch._inductor").aoti_load_package(file)


def aoti_inputs(model: Any) -> tuple[int, list[str]]:
    """How many arguments it takes by position, and its keywords."""
    return _positions_and_keywords(_PYTREE.treespec_loads(model.loader.get_call_spec()[0]))


def load_lite(file: str) -> Any:
    return importlib.import_module("torch.jit.mobile")._load_for_lite_interpreter(file)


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
