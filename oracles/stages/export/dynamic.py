"""Which dimensions of a case's inputs may change size, in the form that export takes."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager.case import Call, Case, CaseError
from torchtrip.oracles.stages import source
from torchtrip.oracles.types.capture import Capture

_AUTO = "torch.export.Dim.AUTO"


@dataclass(frozen=True)
class Axes:
    """The dynamic dimensions of one tensor, each with its size on every call."""

    sizes: dict[int, tuple[int, ...]]


def dynamic_axes(capture: Capture) -> list[Axes | None] | None:
    """Axes for each tensor of the example, and None for each other leaf. None if all sizes are fixed."""
    case, calls, example = capture.case, capture.calls, capture.example_index
    if len(calls) == 1 and not case.dynamic_dims:
        return None
    signature = inspect.signature(capture.artifacts[0].forward)
    bound = [_bind(signature, call) for call in calls]
    marked = _marked(case, signature, calls[example], bound[example])
    tables = [dict(_leaves_by_route(arguments, ())) for arguments in bound]
    routes = iter(tables[example])

    def axes(leaf: Any) -> Axes | None:
        route = next(routes)
        if not isinstance(leaf, torch.Tensor) or leaf.is_nested:
            return None
        others = (table.get(route) for table in tables)
        shapes = [t.shape for t in others if isinstance(t, torch.Tensor) and t.dim() == leaf.dim()]
        sizes = {dim: tuple(shape[dim] for shape in shapes) for dim in range(leaf.dim())}
        chosen = marked.get(id(leaf), ())
        # Export takes sizes 0 and 1 to be constant.
        return Axes({d: s for d, s in sizes.items() if leaf.size(d) > 1 and (d in chosen or len(set(s)) > 1)})

    found = list(map(axes, compat_export.leaves(bound[example])))
    return found if any(leaf and leaf.sizes for leaf in found) else None


def axes_by_tensor(capture: Capture) -> list[Axes]:
    """The dynamic dimensions of each input tensor, in the order of the example's own arguments."""
    found = dynamic_axes(capture)
    if found is None:
        return []
    call = capture.calls[capture.example_index]
    bound = _bind(inspect.signature(capture.artifacts[0].forward), call)
    by_id = dict(zip(map(id, compat_export.leaves(bound)), found, strict=True))
    given = compat_export.leaves((call.args, call.kwargs))
    return [axes for leaf in given if (axes := by_id[id(leaf)])]


def _bind(signature: inspect.Signature, call: Call) -> dict[str, Any]:
    try:
        bound = dict(signature.bind(*call.args, **call.kwargs).arguments)
    except TypeError:
        # Eager fails on this call too.
        return {}
    # Export is then given an outer module, which names what would land in **kwargs.
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            bound.update(bound.pop(name, {}))
    return bound


def _leaves_by_route(value: Any, route: tuple[Any, ...]) -> list[tuple[tuple[Any, ...], Any]]:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [pair for key, item in items for pair in _leaves_by_route(item, (*route, key))]
    return [((*route, position), leaf) for position, leaf in enumerate(compat_export.leaves(value))]


def _marked(
    case: Case, signature: inspect.Signature, call: Call, bound: dict[str, Any]
) -> dict[int, set[int]]:
    """The dimensions that the case names, by the id of their tensor."""
    arguments: dict[Any, Any] = {
        **dict(enumerate(map(bound.get, signature.parameters))),
        **bound,
        **dict(enumerate(call.args)),
        **call.kwargs,
    }
    marked: dict[int, set[int]] = {}
    for key, dims in case.dynamic_dims.items():
        if key not in arguments and key not in signature.parameters:
            raise CaseError(f"{key!r} is marked as dynamic, but forward has no such input")
        for leaf in compat_export.leaves(arguments.get(key)):
            if isinstance(leaf, torch.Tensor):
                fitting = (dim % leaf.dim() for dim in dims if -leaf.dim() <= dim < leaf.dim())
                marked.setdefault(id(leaf), set()).update(fitting)
    return marked


def shapes_code(capture: Capture) -> str:
    """Lines that define `dynamic_shapes` as export takes it, or none where every size is fixed."""
    found = dynamic_axes(capture)
    if found is None:
        return ""
    bounded = any(stage.running.needs_bounds for stage in capture.stages)

    def dims(axes: Axes | None) -> dict[int, _Source] | None:
        sizes = axes.sizes if axes else {}
        return {dim: _Source(_dim(seen, bounded)) for dim, seen in sizes.items()} or None

    bound = _bind(inspect.signature(capture.artifacts[0].forward), capture.calls[capture.example_index])
    if _has_plain_containers(bound) or not compat_export.has_shapes_collection():
        each = iter(found)
        return f"dynamic_shapes = {compat_export.map_leaves(lambda leaf: dims(next(each)), bound)!r}"
    # The code has no name for a container's class, so it says which tensors it means.
    return source.lines(
        source.PYTREE,
        f"tensors = [x for x in {source.leaves(capture)} if torch.is_tensor(x)]",
        "dynamic_shapes = torch.export.ShapesCollection()",
        *(
            f"dynamic_shapes[tensors[{n}]] = {dims(a)!r}"
            for n, a in enumerate(axes_by_tensor(capture))
            if a.sizes
        ),
    )


def _has_plain_containers(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_has_plain_containers, value.values() if isinstance(value, dict) else value))
    return all(leaf is value for leaf in compat_export.leaves(value))


class _Source(str):
    def __repr__(self) -> str:
        return str(self)


def _dim(sizes: tuple[int, ...], bounded: bool) -> str:
    # A dynamic size is at least 2, so a bound of 2 would pin it.
    bound = f"max={max(*sizes, 3)}"
    if not compat_export.infers_dynamic_dims():
        # Export must be told each range, and which dimensions are equal: those that always were.
        return f"torch.export.Dim('size_{'_'.join(map(str, sizes))}', {bound})"
    return f"torch.export.Dim.AUTO({bound})" if bounded and compat_export.bounds_inferred_dims() else _AUTO
