"""Packages of torchtrip's own interpreter that a worker may import where its build lacks them."""

from __future__ import annotations

import importlib.util

# By the name that is imported. Each must work on any Python that torchtrip supports, and need no other.
LENT = (
    "expecttest",  # imported by torch's OpInfo database
    "filelock",
    "slipcover",
)


def locations() -> list[str]:
    """The folder or file of each. The folder around them is not lent, since it may hold another torch."""
    specs = filter(None, map(importlib.util.find_spec, LENT))
    return [next(iter(spec.submodule_search_locations or ()), str(spec.origin)) for spec in specs]
