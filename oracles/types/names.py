"""When a file's name for an input or an output means one of eager's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from torchtrip.oracles.types.words import parts_of

_CACHE = r"^(past key values?|presents?( key values?)?|cache( params)?|past)(?= |$)"
# From the attributes of transformers' classes, and from its former tuples, to optimum's words.
_SPELLINGS = (
    (r" self attention cache layers (\d+)", r" \1 decoder"),
    (r" cross attention cache layers (\d+)", r" \1 encoder"),
    (r" layers\b", ""),
    (r" (key|value)s$", r" \1"),
    (r"^(cache \d+) 0$", r"\1 key"),
    (r"^(cache \d+) 1$", r"\1 value"),
)


def meaning(name: str) -> str:
    """The same for `present.0.key`, `past_key_values.0.key` and `cache.layers[0].keys`."""
    text, count = re.subn(_CACHE, "cache", " ".join(parts_of(name)))
    for pattern, replacement in _SPELLINGS if count else ():
        text = re.sub(pattern, replacement, text)
    return text


def is_cache(name: str) -> bool:
    return meaning(name) == "cache"


def leaves_module(made_in: str, read_in: Iterable[str]) -> bool:
    """By a converter's names. A tensor that does not, such as attention's scores, matches none of eager's."""
    return not made_in or set(read_in) != {made_in}


def renamed(name: str, mapping: Mapping[str, Any]) -> Any:
    """What `FILE_NAMES` has for a file's name, or None. Each `*` stands for the same text on both sides."""
    for pattern, target in mapping.items():
        if found := re.fullmatch("(.+)".join(map(re.escape, pattern.split("*"))), name):
            for text in found.groups() if isinstance(target, str) else ():
                target = target.replace("*", text, 1)
            return target
    return None
