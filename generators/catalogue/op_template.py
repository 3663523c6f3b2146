"""One way to call one operator or layer."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchtrip.generators.base.feature import tags, without

_NAME = re.compile(r"\.(\w+)\(|^\$x\.(\w+)$")
MAX_RANK = 5


@dataclass(frozen=True)
class OpTemplate:
    name: str
    # An expression with holes: see forms.py and holes.py.
    form: str
    # The kinds of dtype that $x may have: bool, integer, float, complex.
    takes: str = "bifc"
    ranks: tuple[int, int] = (0, MAX_RANK)
    weight: float = 1
    # Tags of the targets that cannot take it, or on which it has no single right answer.
    never: frozenset[str] = frozenset()
    # A shape of $x that is known to work, and whether nothing but a new tensor of that shape is safe.
    shape: tuple[int, ...] | None = None
    exact: bool = False
    # The other spellings that TorchScript compiles: method, in-place, out=.
    scripts: str = "mio"
    # For a layer, the expression that calls it. $layer is the instance.
    call: str = ""


def op(
    form: str,
    takes: str = "bifc",
    ranks: int | tuple[int, int] = (0, MAX_RANK),
    *,
    name: str = "",
    weight: float = 1,
    never: str = "",
    scripts: str = "mio",
    call: str = "",
) -> OpTemplate:
    """A template named after the first thing that `form` calls."""
    found = _NAME.search(form)
    name = name or (found[1] or found[2] if found else "")
    span = (ranks, ranks) if isinstance(ranks, int) else ranks
    return OpTemplate(
        name, form, takes, span, weight, tags(never) | {without(name)}, scripts=scripts, call=call
    )


def each(
    names: str, form: str, takes: str = "bifc", ranks: int | tuple[int, int] = (0, MAX_RANK)
) -> list[OpTemplate]:
    """One template for each name, which replaces the `@` of `form`."""
    return [op(form.replace("@", name), takes, ranks) for name in names.split()]
