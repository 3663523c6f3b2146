"""The private names and version differences of export and of the runtimes behind it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import logging
import os
import re
import shutil
import warnings
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils._pytree

# The first export spends seconds on these.
EXPORT_IMPORTS = ("torch._dynamo", "torch.export._trace", "torch.export._unlift")
SAVE_IMPORTS = ("torch._export.serde.serialize",)
EXECUTORCH = "executorch.extension.pybindings.portable_lib"
_REWRITER, _REWRITE_RULES = "onnxscript.rewriter", "_DEFAULT_REWRITE_RULES"
_ONNX_PASSES = "torch.onnx._internal.exporter._fx_passes"
CONVERTER = "torch._export.converter"


def leaves(value: Any) -> list[Any]:
    """The leaves of a value, in the order in which export flattens it."""
    return list(torch.utils._pytree.tree_leaves(value))


def map_leaves(change: Any, value: Any) -> Any:
    return torch.utils._pytree.tree_map(change, value)


def infers_dynamic_dims() -> bool:
    """Whether export can work out the ranges of dimensions, and their relations, by itself."""
    return hasattr(torch.export.Dim, "AUTO")


def bounds_inferred_dims() -> bool:
    return callable(getattr(torch.export.Dim, "AUTO", None))


def depends_on_data(symbol: Any) -> bool:
    """Whether a symbolic number comes from a tensor's values, and not from the sizes of the inputs."""
    return not symbol.node.has_hint()


def has_shapes_collection() -> bool:
    return hasattr(torch.export, "ShapesCollection")


def exports_for_training() -> bool:
    """Older exports give a functional graph for inference, which has lost `detach` and `no_grad`."""
    return hasattr(torch.export, "default_decompositions")


def size_guards_in_python() -> contextlib.AbstractContextManager[Any]:
    """They mean the same as in C++, where Dynamo takes seconds to compile them."""
    config = importlib.import_module("torch._dynamo.config")
    if not hasattr(config, "enable_cpp_symbolic_shape_guards"):
        return contextlib.nullcontext()
    patched: contextlib.AbstractContextManager[Any] = config.patch(enable_cpp_symbolic_shape_guards=False)
    return patched


def why_not_importable(module: str) -> str | None:
    """A package with native code can be installed and still not fit this torch."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module(module)
    except Exception as error:
        return (
            f"{module} does not import beside torch {torch.__version__} ({error}). "
            "Install the release that is built for this torch, or use --python."
        )
    return None


def why_no_converter() -> str | None:
    if importlib.util.find_spec(CONVERTER) is None:
        return f"torch {torch.__version__} has no TorchScript converter. Use --python with torch 2.9."
    return None


def why_no_onnx_from_export() -> str | None:
    if not has_two_onnx_exporters():
        return f"torch {torch.__version__} cannot turn an export into ONNX. Use --python with a newer torch."
    return why_not_importable("onnxruntime")


def has_two_onnx_exporters() -> bool:
    return "dynamo" in inspect.signature(importlib.import_module("torch.onnx").export).parameters


def onnx_rewrite_rules() -> list[str]:
    """The rules of the ONNX exporter's optimizer, by name."""
    rules = getattr(importlib.import_module(_REWRITER), _REWRITE_RULES, ())
    return list(dict.fromkeys(map(_rule_name, rules)))


def without_onnx_rewrite_rules(names: Collection[str]) -> contextlib.AbstractContextManager[Any]:
    rewriter = importlib.import_module(_REWRITER)
    kept = tuple(rule for rule in getattr(rewriter, _REWRITE_RULES) if _rule_name(rule) not in names)
    # The optimizer rejects an empty list.
    idle = rewriter.pattern.RewriteRule(lambda op, x: op.NoSuchOperator(x), lambda op, x: op.Identity(x))
    return mock.patch.object(rewriter, _REWRITE_RULES, (*kept, idle))


def onnx_registry_class() -> Any:
    return importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry


def decomposed_for_onnx(program: Any) -> Any:
    """The exporter keeps each operator that it has a translation of."""
    passes = importlib.import_module(_ONNX_PASSES)
    return passes.decompose_with_registry(program, onnx_registry_class().from_torchlib())


def without_onnx_type_promotion() -> contextlib.AbstractContextManager[Any]:
    passes = importlib.import_module(_ONNX_PASSES)
    # Older releases go on with what it returns.
    return mock.patch.object(passes, "insert_type_promotion_nodes", lambda module: module)


def _rule_name(rule: Any) -> str:
    """A rule that was made from two functions has no name, and goes by the pattern that it looks for."""
    if rule.name:
        return str(rule.name)
    text = " ".join(str(rule._target_pattern).split())
    # Its values are named by their addresses, which would give each process another key.
    addresses = list(dict.fromkeys(re.findall(r"anonymous:\d+", text)))
    return re.sub(r"anonymous:\d+", lambda found: f"v{addresses.index(found[0])}", text)


@functools.cache
def keep_executorch_on_one_thread() -> None:
    importlib.import_module(EXECUTORCH)._unsafe_reset_threadpool(1)


def why_no_compiler() -> str | None:
    compiler = os.environ.get("CXX")
    if not any(map(shutil.which, [compiler] if compiler else ["g++", "clang++", "cl"])):
        return "Inductor needs a C++ compiler. Install g++, or name one in CXX."
    return None


def why_no_aoti() -> str | None:
    if not hasattr(importlib.import_module("torch._inductor"), "aoti_compile_and_package"):
        return f"torch {torch.__version__} has no AOTInductor packages. Use --python with a newer torch."
    return why_no_compiler()


def inductor_in_this_process() -> Any:
    """By default Inductor starts a pool of compilers, one for each core."""
    return importlib.import_module("torch._inductor.config").patch(compile_threads=1)


@contextlib.contextmanager
def raising_what_was_logged() -> Iterator[None]:
    """Export's loader logs some errors, and raises a vague one that would make them all look like one bug."""
    logged: list[BaseException] = []

    def note(record: logging.LogRecord) -> bool:
        candidates = (*(record.args or ()), *(record.exc_info or ()))
        logged.extend(item for item in candidates if isinstance(item, BaseException))
        return True

    logger = logging.getLogger("torch.export")
    logger.addFilter(note)
    try:
        yield
    except Exception as error:
        if logged:
            raise error from logged[0]
        raise
    finally:
        logger.removeFilter(note)
