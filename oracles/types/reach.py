"""How much of each backend's own tables a campaign has reached."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

# Between a kind and a name, where the two are one key.
SEPARATOR = ": "
# A kind that guides a campaign, and has no list to report a share of.
ARGUMENTS = "arguments"

# The names of each kind.
Names = Mapping[str, Collection[str]]


Note = Callable[[str], None]
Watch = AbstractContextManager[Any]


@dataclass(frozen=True)
class Table:
    """One of a backend's own tables, such as its lowerings."""

    kind: str
    entries: Callable[[], set[str]]
    # Gives a context in which each use of an entry is passed to the function. It changes no result.
    watch: Callable[[Note], Watch]
    # Gives a context in which the backend fills this table inside the context that it is given.
    # What it reaches of any table meanwhile is not the program's.
    around_setup: Callable[[Callable[[], Watch]], Watch] | None = None
    # Whether its entries are operators, as in aten.add.Tensor. The sweep calls each of those.
    has_operators: bool = False
