"""The return statement of the model."""

from __future__ import annotations

import torch

from torchtrip.generators.program import names, printer
from torchtrip.generators.program.scope import Scope


def write_return(scope: Scope) -> None:
    results = scope.results()
    # An input or an earlier result among the outputs shows whether aliases are kept.
    extra = [v for v in scope.tensors() if v not in results and v.name.isidentifier()]
    if extra and scope.chooser.chance(0.1):
        results.append(scope.chooser.pick(extra))
    items = [variable.name for variable in results]
    only_tensors = all(isinstance(variable.value, torch.Tensor) for variable in results)
    structured = only_tensors and scope.program.uses("structured-outputs")
    scope.write("return " + (_structured(scope, items) if structured else ", ".join(items)))


def _structured(scope: Scope, items: list[str]) -> str:
    program, listed = scope.program, ", ".join(items)
    refused_by = {"named": "export lite convert", "optional": "traced portable convert"}
    shapes = [
        "list",
        "dict",
        "nested",
        *(name for name, tags in refused_by.items() if not program.has_tag(tags)),
    ]
    match scope.chooser.pick(shapes):
        case "list":
            return f"[{listed}]"
        case "dict":
            pairs = zip(names.keys(program, len(items)), items, strict=True)
            return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
        case "nested":
            return f"{items[0]}, ({', '.join(items[1:] or items)},)"
        case "optional":
            return f"{listed}, None"
    return f"{named_tuple(scope, 'Output', len(items))[0]}({listed})"


def named_tuple(scope: Scope, stem: str, tensors: int, *extra: str) -> tuple[str, list[str]]:
    """Define a NamedTuple. Returns its name and its tensor fields."""
    program = scope.program
    name = names.fresh(program, program.taken, stem)
    taken: list[str] = []
    fields = [names.fresh(program, taken, "first second third") for _ in range(tensors)]
    lines = [*(f"{field}: torch.Tensor" for field in fields), *extra]
    program.define("\n".join([f"class {name}(NamedTuple):", *printer.indented(lines)]))
    return name, fields
