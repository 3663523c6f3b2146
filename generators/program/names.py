"""Names for variables, attributes and classes: plain ones, and now and then an odd one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import torch

from torchtrip.generators.base import cache, sandbox
from torchtrip.generators.program.program import Program

INPUTS = "x y z w"
LOCALS = "a b c d e g h p q r s u v"

# Names that compilers and serializers use themselves, and other scripts than Latin.
_ODD = (
    *("λ", "größe", "数据", "é", "вес", "_0", "_1", "_", "x_1", "input_1", "ops", "CONSTANTS", "annotate"),
    *("uninitialized", "Tensor", "NoneType", "inf", "nan", "aten", "prim", "fork", "output", "arg0_1"),
    *("getitem", "add_1", "L", "a_very_long_name_" * 4),
)
_ODD_ODDS = 0.25
_KEYS = ("", "0", "a b", "a-b", "if", "None", "é", 'say "hi"', "back\\slash", "line\nbreak", "%d", "{}")


def fragments(kind: str) -> list[str]:
    found: list[str] = (cache.load("fragments") or {}).get(kind, [])
    return found


def fresh(program: Program, taken: list[str], stems: str) -> str:
    """The first of `stems` that is free, numbered if need be. It joins `taken`."""
    if program.uses("odd-names", _ODD_ODDS):
        drawn = fragments("names")
        name = program.chooser.pick(drawn if drawn and program.chooser.chance(0.4) else _ODD)
        if not (name in program.taken or name in taken or _is_reserved(name)):
            program.journal.append(program.taken, name)
            program.journal.append(taken, name)
            return name
    return plain(program, taken, stems)


def plain(program: Program, taken: list[str], stems: str) -> str:
    name = next(name for name in _numbered(stems.split()) if name not in taken and name not in program.taken)
    program.journal.append(taken, name)
    return name


def _numbered(stems: list[str]) -> Iterable[str]:
    return itertools.chain(stems, (f"{stem}{number}" for number in itertools.count(2) for stem in stems))


def _is_reserved(name: str) -> bool:
    # Features write loop variables of one letter without asking.
    short = len(name) == 1 and name.isascii() and name.islower()
    return short or name in sandbox.RESERVED or name in ("self", "Model") or hasattr(torch.nn.Module, name)


def keys(program: Program, count: int) -> list[str]:
    """Distinct string literals, for the keys of a dict."""
    found = ['"first"', '"second"', '"last"'][:count] + [f'"extra{n}"' for n in range(count - 3)]
    if program.uses("odd-literals", 0.6):
        drawn = fragments("strings")
        odd = program.chooser.pick(drawn if drawn and program.chooser.chance(0.5) else [*map(repr, _KEYS)])
        found[program.chooser.below(count)] = odd
    return program.chooser.shuffled(found)
