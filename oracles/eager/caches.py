"""Lets a model take and return a Hugging Face `Cache` as plain tensors, which every converter takes.

The plain form has a dict for each layer, so that its tensors have optimum's names: `cache[0]["key"]`, or
`cache[0]["decoder"]["key"]`. A case that must stand alone gets this text, so it imports no torchtrip.
"""

import copy
import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

CACHE_NAMES = {"keys": "key", "values": "value"}
# An object's class, its attributes, and the templates of its layers or of its two caches.
CacheTemplate = tuple[type, dict[str, Any], list[Any]]
# By an argument's name or position, and by whether it is filled: the settings that the plain form lacks.
CacheTemplates = dict[tuple[str | int, bool], CacheTemplate]


def is_cache(value: Any) -> bool:
    module = sys.modules.get("transformers.cache_utils")
    is_known = module is not None and isinstance(value, module.Cache)
    return is_known and hasattr(getattr(value, "self_attention_cache", value), "layers")


def attributes_of(value: Any, known: Sequence[str]) -> dict[str, Any]:
    """Dynamo cannot list an object's attributes, so a forward passes the names that are `known`."""
    return {name: getattr(value, name) for name in known or vars(value) if hasattr(value, name)}


def plain_cache(cache: Any, known: Sequence[str] = ()) -> list[dict[str, Any]]:
    if hasattr(cache, "self_attention_cache"):
        own, cross = (
            plain_cache(cache.self_attention_cache, known),
            plain_cache(cache.cross_attention_cache, known),
        )
        return [{"decoder": first, "encoder": second} for first, second in zip(own, cross, strict=True)]
    return [
        {
            CACHE_NAMES.get(name, name): x
            for name, x in attributes_of(layer, known).items()
            if name[0] != "_" and holds_tensors(x)
        }
        for layer in cache.layers
    ]


def holds_tensors(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else None
    return isinstance(value, torch.Tensor) if items is None else any(holds_tensors(item) for item in items)


def cache_template(value: Any) -> CacheTemplate:
    is_pair = hasattr(value, "self_attention_cache")
    parts = (
        (value.self_attention_cache, value.cross_attention_cache) if is_pair else getattr(value, "layers", ())
    )
    return type(value), dict(vars(value)), [cache_template(part) for part in parts]


def restored_cache(template: CacheTemplate, plain: list[dict[str, Any]]) -> Any:
    _, attributes, parts = template
    if "self_attention_cache" in attributes:
        own = restored_cache(parts[0], [layer["decoder"] for layer in plain])
        cross = restored_cache(parts[1], [layer["encoder"] for layer in plain])
        return changed_copy(template, {"self_attention_cache": own, "cross_attention_cache": cross})
    layers = [changed_copy(layer, own) for layer, own in zip(parts, plain, strict=True)]
    cache = changed_copy(template, {"layers": layers})
    for layer, own in zip(cache.layers, plain, strict=True):
        if "key" in own and type(getattr(layer, "cumulative_length", None)) is int:
            layer.cumulative_length = length = own["key"].shape[-2]
            if (
                not torch.compiler.is_compiling()
                and length >= getattr(layer, "sliding_window", sys.maxsize) - 1
            ):
                raise ValueError(
                    "the sliding window is full, so the cache's tensors do not tell its position"
                )
    return cache


def changed_copy(template: CacheTemplate, changes: Mapping[str, Any]) -> Any:
    made: Any = object.__new__(template[0])
    for name, value in template[1].items():
        value = changes.get(CACHE_NAMES.get(name, name), value)
        setattr(made, name, value.copy() if type(value) in (dict, list) else value)
    return made


def with_plain_caches(value: Any, known: Sequence[str] = ()) -> Any:
    """A call's arguments, or what a model returns."""
    if is_cache(value):
        return plain_cache(value, known)
    if isinstance(value, dict):
        return {name: plain_cache(item, known) if is_cache(item) else item for name, item in value.items()}
    if isinstance(value, tuple) and any(is_cache(item) for item in value):
        return tuple(plain_cache(item, known) if is_cache(item) else item for item in value)
    return value


def cache_templates(calls: Iterable[tuple[Any, Any]]) -> CacheTemplates:
    given = (pair for args, kwargs in calls for pair in (*enumerate(args), *kwargs.items()))
    return {
        (name, holds_tensors(plain_cache(value))): cache_template(value)
        for name, value in given
        if is_cache(value)
    }


def taking_plain_caches(model: torch.nn.Module, templates: CacheTemplates) -> torch.nn.Module:
    """A model of a subclass, so that its layers keep their names and its copies call their own."""
    real, names = type(model).forward, {name for name, _ in templates}
    parts = [part for template in templates.values() for part in template[2]]
    layers = [layer for part in parts for layer in part[2] or [part]]
    known = list(dict.fromkeys([*CACHE_NAMES, *(name for layer in layers for name in layer[1])]))

    def restored(name: str | int, value: Any) -> Any:
        is_plain = name in names and isinstance(value, list)
        return restored_cache(templates[name, holds_tensors(value)], value) if is_plain else value

    @functools.wraps(real)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        positional = [restored(position, value) for position, value in enumerate(args)]
        named = {name: restored(name, value) for name, value in kwargs.items()}
        return with_plain_caches(real(self, *positional, **named), known)

    model, kind = copy.copy(model), type(model)
    model.__class__ = type(kind.__name__, (kind,), {"forward": forward, "__module__": kind.__module__})
    return model
