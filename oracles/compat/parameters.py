"""What torch calls the arguments of its functions."""

from __future__ import annotations

import inspect
from typing import Any

import torch


def names(function: str, count: int) -> list[str]:
    """Of the first arguments of a function such as "torch.add". Empty where its overloads disagree."""
    found: Any = torch
    for name in function.split(".")[1:]:
        found = getattr(found, name, None)
    if inspect.isfunction(found):
        declared = inspect.signature(found).parameters.values()
        return [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD][:count]
    if inspect.isbuiltin(found):
        found = getattr(torch.ops.aten, found.__name__, None)
    overloads = (
        [getattr(found, name) for name in found.overloads()] if hasattr(found, "overloads") else [found]
    )
    schemas = [each._schema for each in overloads if hasattr(each, "_schema")]
    lists = [[each.name for each in schema.arguments if not each.kwarg_only] for schema in schemas]
    columns = zip(*(each[:count] for each in lists if len(each) >= count), strict=True)
    return [column[0] if len(set(column)) == 1 else "" for column in columns]
