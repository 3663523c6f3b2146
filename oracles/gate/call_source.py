"""Writes calls and tensors as Python source."""

from __future__ import annotations

import collections
import inspect

import torch

from torchtrip.oracles.eager import caches, trees
from torchtrip.oracles.eager.case import Case

# A larger call is written only if it is the example, or the one that fails.
_MOST_ELEMENTS = 10_000


def calls_source(case: Case, failing: int | None = None) -> str:
    """The source of a `get_calls` with these calls, for a file that must stand alone."""
    given = [(call.args, call.kwargs) for call in case.calls()]
    is_small = [sum(x.numel() for x in trees.tensors(call)) <= _MOST_ELEMENTS for call in given]
    calls = [call for n, call in enumerate(given) if is_small[n] or n in (0, failing) or case.before_call]
    statements, names = list[str](), {}
    for group in trees.sharing_memory(calls):
        memory = f"memory{len(statements)}"
        statements.append(f"{memory} = {tensor_source(trees.memory_of(group[0]))}")
        for x in group:
            view = f"{memory}.as_strided({list(x.shape)}, {list(x.stride())}, {x.storage_offset()})"
            names[id(x)] = f"{view}.requires_grad_()" if x.requires_grad else view
    uses = collections.Counter(map(id, trees.tensors(calls)))

    def write(tensor: torch.Tensor) -> Source:
        text = names.get(id(tensor)) or tensor_source(tensor)
        if uses[id(tensor)] == 1:
            return Source(text)
        statements.append(f"{(name := f'tensor{len(statements)}')} = {text}")
        return Source(name)

    body = f"return {trees.map_tensors(write, calls)!r}"
    text = f"import torch\n{plain_caches_source(case)}\n\ndef get_calls():\n" + "".join(
        f"    {line}\n" for line in (*statements, body)
    )
    if case.before_call:
        guard = f"if index < {case.before_call.count()}:\n        given(model, index)"
        text += f"\n\ndef before_call(model, index, given=before_call):\n    {guard}\n"
    return text


def plain_caches_source(case: Case) -> str:
    """What follows the case's own text, for its model to take the calls as the gate has them."""
    if not case.caches:
        return ""
    given = case.namespace
    build = (
        "get_model"
        if "get_model" in given
        else f"lambda: Model({'*get_init_inputs()' * ('get_init_inputs' in given)})"
    )
    calls = "get_calls()" if "get_calls" in given else "[(get_inputs(), {})]"
    return (
        f"{inspect.getsource(caches)}\n\nCACHE_TEMPLATES = cache_templates({calls})\n\n\n"
        f"def get_model(build={build}):\n    return taking_plain_caches(build(), CACHE_TEMPLATES)\n"
    )


class Source(str):
    def __repr__(self) -> str:
        return str(self)


def tensor_source(tensor: torch.Tensor) -> str:
    values = repr(tensor.flatten().tolist()).replace("nan", "torch.nan").replace("inf", "torch.inf")
    text = f"torch.tensor({values}, dtype={tensor.dtype}).reshape({list(tensor.shape)})"
    return f"{text}.requires_grad_()" if tensor.requires_grad else text
