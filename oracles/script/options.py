"""Turns the options that a script gives a converter into a path, and into settings of a case."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from torchtrip.oracles.compat import user_state
from torchtrip.oracles.eager import trees

_INDUCTOR = "torch._inductor.config."


@dataclass
class Options:
    path: str
    # Lines of the case file.
    settings: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def part(stage: str, **options: Any) -> str:
    given = {
        name: str(v).lower() if isinstance(v, bool) else v for name, v in options.items() if v is not None
    }
    return ":".join([stage, *(f"{name}={value}" for name, value in given.items())])


def left_out(converter: Callable[..., Any], given: Mapping[str, Any], covered: str) -> list[str]:
    """A gap for each argument that is off its default. Those in `covered` make none."""
    parameters = inspect.signature(converter).parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    others = (
        (name, value, defaults.get(name)) for name, value in given.items() if name not in covered.split()
    )
    return [
        f"its argument {name} is left out"
        for name, value, usual in others
        if (value or usual) and value != usual
    ]


def of_compile(given: Mapping[str, Any], changed: Mapping[str, Any], inputs: Any) -> Options:
    """`changed` has the compiler's settings that the script has set."""
    made, backend = Options(""), given.get("backend", "inductor")
    if not isinstance(backend, str):
        home, name = getattr(backend, "__module__", ""), getattr(backend, "__name__", "")
        is_imported = home != "__main__" and getattr(sys.modules.get(home), name, None) is backend
        backend = f"{home}.{name}" if is_imported else "eager"
        made.gaps += [] if is_imported else ["the backend eager stands in for the script's own"]
    own = "mode options" if backend == "inductor" else "mode" if given.get("mode") == "default" else ""
    made.gaps += left_out(torch.compile, given, f"backend dynamic fullgraph name {own}")
    settings = {**changed, **in_inductor(given.get("options") if backend == "inductor" else None)}
    is_marked = any(map(user_state.is_marked_dynamic, trees.tensors(inputs))) or None
    chosen = {
        "backend": None if backend == "inductor" else backend,
        "dynamic": is_marked if given.get("dynamic") is None else bool(given["dynamic"]),
        "fullgraph": bool(given.get("fullgraph")) or None,
        "device": "cuda" if any(x.is_cuda for x in trees.tensors(inputs)) else None,
    }
    if backend == "inductor":
        chosen["mode"] = None if given.get("mode") == "default" else given.get("mode")
        for name in ("freezing",) if chosen["mode"] else ("freezing", "cpp_wrapper"):
            chosen[name] = bool(settings.pop(_INDUCTOR + name, None)) or None
    made.path = part("compile", **chosen)
    add_settings(made, settings)
    return made


def in_inductor(given: Mapping[str, Any] | None) -> dict[str, Any]:
    return {_INDUCTOR + name.replace("-", "_"): value for name, value in (given or {}).items()}


def add_settings(options: Options, settings: Mapping[str, Any]) -> None:
    literal = {}
    for name, value in settings.items():
        with contextlib.suppress(ValueError, SyntaxError):
            literal[name] = ast.literal_eval(repr(value))
    options.gaps += [f"{name} is not set" for name in settings if name not in literal]
    options.settings += [f"COMPILER_SETTINGS = {literal!r}"] if literal else []


def dynamic_dims(
    shapes: Any, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[str]:
    """From export's `dynamic_shapes`. `names` has the model's for the positional arguments."""
    keys: list[str | int] = [*range(len(args)), *kwargs]
    inputs = dict(zip(keys, [*args, *kwargs.values()], strict=True))
    if isinstance(shapes, Mapping):
        marks = {key: shapes.get(names[key] if isinstance(key, int) else key) for key in keys}
    else:
        marks = dict(zip(keys, shapes or (), strict=False))
    roots: dict[str, str] = {}
    entries = []
    for key, mark in marks.items():
        if dims := {dim: _dim(size, roots) for dim, size in _marked(mark, inputs[key])}:
            entries.append(f"{key!r}: {{{', '.join(f'{dim}: {text}' for dim, text in dims.items())}}}")
    return [*roots.values(), f"DYNAMIC_DIMS = {{{', '.join(entries)}}}"] if entries else []


def _marked(mark: Any, value: Any) -> Iterator[tuple[int, Any]]:
    items = (
        mark.items() if isinstance(mark, Mapping) else enumerate(mark if isinstance(mark, Sequence) else ())
    )
    for key, item in items:
        if not isinstance(value, torch.Tensor):
            yield from _marked(item, value[key])
        elif not (item is None or isinstance(item, int) or "STATIC" in repr(item)):
            yield key, item


def _dim(size: Any, roots: dict[str, str]) -> str:
    root = getattr(size, "root", size)
    if not hasattr(root, "__name__"):
        return "torch.export.Dim.AUTO" if hasattr(torch.export.Dim, "AUTO") else 'torch.export.Dim("size")'
    name = root.__name__
    bounds = f", min={root.min}" if root.min else ""
    bounds += f", max={root.max}" if isinstance(root.max, int) and root.max < 2**62 else ""
    roots[name] = f"{name}_dim = torch.export.Dim({name!r}{bounds})"
    return str(size.__name__).replace(name, f"{name}_dim")


def axes_as_shapes(axes: Mapping[str, Any], names: Sequence[str], count: int) -> list[Any]:
    """The legacy exporter's `dynamic_axes`, as `dynamic_shapes` for so many inputs."""
    return [dict.fromkeys(axes.get(name, ()), "size") for name in names[:count]]
