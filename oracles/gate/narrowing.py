"""Writes the lines that make one layer a case's model, called as it was inside the whole."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.gate.call_source import Source, tensor_source

# More numbers than this would make a file that the reducer is slow to parse.
_MOST_WRITTEN = 20_000
# A layer may need its neighbours, as in a fusion, so this many modules around it are offered too.
_PARENTS = 2
_SETTINGS = {
    "DYNAMIC_DIMS": "{}",
    "ATOL": "None",
    "RTOL": "None",
    "METRIC": "None",
    "IGNORE_OUTPUTS": "None",
    "compare": "None",
}


def sources(reference: Reference, module: str, call: int) -> list[str]:
    """Each is to follow the case's own text. The smallest comes first."""
    case, parts = reference.case, module.split(".")
    if case.before_call or not module:
        return []
    names = [".".join(parts[:length]) for length in range(len(parts), 0, -1)][: 1 + _PARENTS]
    model, given = case.model(), dict[str, list[Any]]()
    for name in names:

        def note(_: Any, args: Any, kwargs: Any, name: str = name) -> None:
            given.setdefault(name, []).append(trees.map_tensors(lambda x: x.detach().clone(), (args, kwargs)))

        model.get_submodule(name).register_forward_pre_hook(note, with_kwargs=True)
    Observer(case, gradients=False).run(model, call)
    initial = "*get_init_inputs()" * ("get_init_inputs" in case.namespace)
    whole = "whole=get_model" if "get_model" in case.namespace else ""
    build = "whole()" if whole else f"Model({initial})"
    resets = "".join(f"\n{key} = {value}" for key, value in _SETTINGS.items() if key in case.namespace)
    return [
        f"import torch\n\n\ndef get_model({whole}):\n    return {build}.get_submodule({name!r})\n\n\n"
        f"def get_calls():\n    return [{text}]\n\n{resets}\n"
        for name in names
        for arguments in given.get(name, [])[:1]
        for text in _texts(arguments)
    ]


def _texts(arguments: Any) -> Iterator[str]:
    """With random floats of the same spread, and then with the very values."""
    ways: list[Callable[[torch.Tensor], str]] = [_like, tensor_source]
    for way in ways:
        written = [x for x in trees.tensors(arguments) if way is tensor_source or not _is_noise(x)]
        if sum(x.numel() for x in written) <= _MOST_WRITTEN:
            text = repr(trees.map_tensors(lambda x, way=way: Source(way(x)), arguments))  # type: ignore[misc]
            # An object such as a cache has no source.
            with contextlib.suppress(SyntaxError):
                if {n.id for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Name)} <= {"torch"}:
                    yield text


def _is_noise(tensor: torch.Tensor) -> bool:
    """A mask has few values, and must keep them."""
    return tensor.is_floating_point() and len(tensor.flatten()[:4096].unique()) > 2


def _like(tensor: torch.Tensor) -> str:
    if not _is_noise(tensor):
        return tensor_source(tensor)
    dtype = f", dtype={tensor.dtype}" * (tensor.dtype != torch.float32)
    return f"torch.randn({list(tensor.shape)}{dtype}) * {float(tensor.float().std()):.2g}"
