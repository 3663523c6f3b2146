"""Private names of tensors, modules and the dispatcher."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import logging
from collections.abc import Callable
from typing import Any

import torch
import torch._subclasses.fake_tensor
import torch.utils._python_dispatch
import torch.utils._pytree

_C: Any = torch._C


class TorchDispatchMode(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]


def storage_id(tensor: torch.Tensor) -> int:
    """The same for tensors that share memory, and 0 for one that has no storage."""
    try:
        return int(tensor.untyped_storage()._cdata)
    except (RuntimeError, NotImplementedError):
        return 0


def is_in_memory(tensor: torch.Tensor) -> bool:
    """Whether its elements lie at its strides. Those of a lazy or a meta device do not."""
    return tensor.layout == torch.strided and (tensor.is_cpu or tensor.is_cuda)


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor that this one is a view of."""
    return tensor._base


def is_fake(tensor: torch.Tensor) -> bool:
    """Whether it is one of those that compilers trace with, which have no values."""
    return isinstance(tensor, torch._subclasses.fake_tensor.FakeTensor)


def inner_tensors(wrapper: Any) -> list[torch.Tensor]:
    """What a traceable subclass is made of."""
    return [getattr(wrapper, name) for name in wrapper.__tensor_flatten__()[0]]


@functools.cache
def module_internals() -> frozenset[str]:
    """The attributes that torch keeps on modules for its own use."""
    return frozenset((*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"))


def uncompiled(module: Any) -> Any:
    """The module inside what torch.compile returns."""
    return module._orig_mod if type(module).__name__ == "OptimizedModule" else module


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


def backward_node() -> Any:
    """The function of the autograd graph that is running."""
    return _C._current_autograd_node()


def is_aten(func: Any) -> bool:
    return str(func._schema.name).startswith("aten::")


@functools.cache
def is_pointwise(func: Any) -> bool:
    """Some forms in place lack the tag that the plain form has."""
    name = str(func._schema.name).split("::")[1]
    plain = getattr(torch.ops.aten, name[:-1], None) if name.endswith("_") else None
    forms = [func, *(getattr(plain, overload) for overload in (plain.overloads() if plain else ()))]
    return any(torch.Tag.pointwise in form.tags for form in forms)


def is_out(func: Any, name: str) -> bool:
    return any(argument.name == name and argument.is_out for argument in func._schema.arguments)


@functools.cache
def shows_values_to_python(func: Any) -> bool:
    """As a number, or as the size of its result."""
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags))


def size_operands(func: Any, named: dict[str, Any]) -> list[Any]:
    """The operands whose values decide the size of the result."""
    if operator_name(func) == "index":
        return [x for x in named["indices"] if x is not None and x.dtype in (torch.bool, torch.uint8)]
    if torch.Tag.dynamic_output_shape not in func.tags:
        return []
    return [named[name] for name in ("mask", "repeats", "self") if name in named][:1]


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


def written_arguments(func: Any, named: dict[str, Any]) -> list[Any]:
    """What an operator writes to. Batch norm's schema does not admit to its writes."""
    written = [a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
    written += ["running_mean", "running_var"] if named.get("training") else []
    return [named.get(name) for name in written]


def write_count(tensor: torch.Tensor) -> int:
    """Grows with each write in place, unless that goes through `.data`."""
    return 0 if tensor.is_inference() else int(tensor._version)


def modes() -> tuple[object, ...]:
    """What this thread has switched on, such as autocast, inference mode and the Python dispatcher."""
    keys = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    stacks = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
    return *map(str, keys), *stacks, torch._C._functorch.peek_interpreter_stack() is None


def argument_names(operator: Any) -> set[str]:
    """Of its default overload. Empty if it has none."""
    overload = getattr(operator, "default", None)
    return {argument.name for argument in overload._schema.arguments} if overload else set()


def with_fake_tensors(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """What a compiler takes the call to return. NotImplemented where that needs values, or has no rule."""
    tensors = [x for x in torch.utils._pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    is_transformed = _C._functorch.peek_interpreter_stack() is not None
    if is_transformed or any(x.is_quantized or x.is_nested or not is_in_memory(x) for x in tensors):
        return NotImplemented
    fake = torch._subclasses.fake_tensor
    mode = fake.FakeTensorMode()

    def faked(x: torch.Tensor) -> torch.Tensor:
        with mode:
            return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)

    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, faked, (args, kwargs))
    # It logs each refusal as an error.
    before = logging.root.manager.disable
    logging.disable(max(before, logging.ERROR))
    try:
        with mode:
            return func(*args, **kwargs)
    except (
        fake.DataDependentOutputException,
        fake.DynamicOutputShapeException,
        fake.UnsupportedOperatorException,
    ):
        return NotImplemented
    finally:
        logging.disable(before)
