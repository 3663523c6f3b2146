"""The private names and version differences of export and of the runtimes behind it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch.utils._pytree

# The first export spends seconds on these.
EXPORT_IMPORTS = ("torch._dynamo", "torch.export._trace", "torch.export._unlift")
SAVE_IMPORTS = ("torch._export.serde.serialize",)
CONVERTER = "torch._export.converter"


def leaves(value: Any) -> list[Any]:
    """The leaves of a value, in the order in which export flattens it."""
    return list(torch.utils._pytree.tree_leaves(value))


def map_leaves(change: Any, value: Any) -> Any:
    return torch.utils._pytree.tree_map(change, value)


def children(spec: Any) -> list[Any]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)


def load_program(file: str, name: str) -> Any:
    """torch.export.load takes only the program that is named "model"."""
    return importlib.import_module("torch.export.pt2_archive._package").load_pt2(file).exported_programs[name]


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
