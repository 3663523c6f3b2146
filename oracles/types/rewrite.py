"""A pattern or rewrite rule of a compiler, in terms that are no backend's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Hole:
    """Any argument. Those of one name have one value."""

    name: str = ""


@dataclass(frozen=True, eq=False)
class Node:
    """A call. Its arguments are nodes, holes, literals and lists. A node that occurs twice is one call."""

    # An operator such as "aten.add", or what the program must spell: "torch.split", ".split" or "getitem".
    function: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # Whether the rest of the operator's arguments are holes too.
    is_open: bool = False


@dataclass(frozen=True)
class Each:
    """A list of any length, whose items all look like this."""

    item: Node


@dataclass(frozen=True, eq=False)
class Rewrite:
    name: str
    # Shared by its variants.
    family: str
    # Changes when its pattern or its code does.
    digest: str
    # What it looks for: either trees, or a function with an example of each argument.
    outputs: tuple[Node, ...] = ()
    function: Callable[..., Any] | None = None
    examples: Mapping[str, Any] = field(default_factory=dict)
    # The names of its handler, its conditions and their helpers.
    functions: tuple[str, ...] = ()
    # The compiler's settings that it may need, as alternatives to try in turn.
    settings: tuple[Mapping[str, Any], ...] = ({},)
    # The dtypes and operators that its code names, and so may ask of its operands.
    dtypes: tuple[Any, ...] = ()
    operators: tuple[str, ...] = ()
    # The largest number in its code, which may be the size from which it pays.
    threshold: int = 0
    # Whether it may need weights that are constants, a batch of two sizes, and a backward graph.
    constants: bool = False
    dynamic: bool = False
    gradients: bool = False
