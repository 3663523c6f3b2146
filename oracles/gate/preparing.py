"""Makes a user's case into the one that the gate judges: its data set apart, and its caches plain."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.eager import caches, trees
from torchtrip.oracles.eager.case import Call, Case, copies_of, each_call
from torchtrip.oracles.types.mismatch import Where

Data = Callable[[], Iterator[Call]]


def prepared(case: Case) -> tuple[Case, Data | None]:
    """The case with the calls that are kept in memory, and all the calls if those are only the first."""
    data = case.data if case.data and case.data.is_streamed else None
    given = data.head if data else case.given_calls()
    templates = caches.cache_templates((call.args, call.kwargs) for call in given)
    # A cache that its tensors do not describe stays an object, which only `compile` takes.
    if not all(_is_restored(templates, call) for call in given):
        templates = {}

    def plain(call: Call) -> Call:
        return Call(*map(caches.with_plain_caches, (call.args, call.kwargs))) if templates else call

    if templates:
        build = case.model
        case = dataclasses.replace(case, model=lambda: caches.taking_plain_caches(build(), templates))
    if templates or data:
        calls = list(map(plain, given))
        case = dataclasses.replace(case, calls=lambda: copies_of(calls), caches=templates)
    return case, (lambda: map(plain, each_call(data))) if data else None


def _is_restored(templates: caches.CacheTemplates, call: Call) -> bool:
    def facts(cache: Any) -> dict[Where, Any]:
        return {key: x.shape if torch.is_tensor(x) else x for key, x in trees.walk(cache)}

    given: list[tuple[str | int, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    for name, cache in given:
        if not caches.is_cache(cache):
            continue
        plain = caches.plain_cache(cache)
        try:
            again = caches.restored_cache(templates[name, caches.holds_tensors(plain)], plain)
        except (ValueError, KeyError):
            return False
        # A tensor that is left behind would be baked in. One number, such as a window's size, may be.
        left = {id(x) for x in trees.tensors(cache) if x.dim()} - set(map(id, trees.tensors(plain)))
        if left or facts(again) != facts(cache):
            return False
    return True
