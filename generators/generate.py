"""The generator's front door: a seed and an aim in, a case file out."""

from __future__ import annotations

import contextlib
import difflib
from typing import Any

from torchtrip.generators import cache, library
from torchtrip.generators.aim import Aim, AimError
from torchtrip.generators.assembly import Generated, write_case
from torchtrip.generators.chooser import SeededChooser
from torchtrip.generators.feature import FEATURES
from torchtrip.generators.journal import Reject

__all__ = ["Generated", "choices", "generate", "prepare", "validate"]

# With no aim, about one try in fifty is rejected. A narrow aim can make that nine in ten.
_TRIES = 200


def prepare() -> None:
    """Fill and load the caches. Runs no torch operator and starts no thread, so a fork may follow."""
    library.by_name()
    cache.load("fragments")


def generate(seed: int, index: int, aim: Aim) -> Generated:
    """The same case in any process, for the same arguments and installed versions."""
    chooser = SeededChooser(seed, index)
    for _ in range(_TRIES):
        with contextlib.suppress(Reject):
            return write_case(chooser, aim)
    validate(aim)
    raise AimError("no valid program fits this aim; allow more operators or features, or ask for fewer calls")


def choices() -> dict[str, Any]:
    return {
        "features": {name: FEATURES[name].summary for name in sorted(FEATURES)},
        "operators": library.operator_names(),
        "layers": library.layer_names(),
    }


def validate(aim: Aim) -> None:
    if aim.ops is not None and aim.ops < 1:
        raise AimError(f"a program needs at least 1 operator call, not {aim.ops}")
    callable_names = [*library.operator_names(), *library.layer_names()]
    for name in (*aim.enable, *aim.disable):
        _require_known(name, [*FEATURES, *callable_names], "feature, operator or layer")
    for name in aim.only_ops:
        _require_known(name, callable_names, "operator or layer")
    if both := sorted({*aim.enable, *aim.only_ops} & {*aim.disable}):
        raise AimError(f"{both[0]!r} is both asked for and disabled")
    if aim.only_ops and (stray := [n for n in aim.enable if n not in FEATURES and n not in aim.only_ops]):
        raise AimError(f"{stray[0]!r} is enabled, but is not among the only operators to call")
    if all(name in aim.disable for name, feature in FEATURES.items() if feature.build):
        raise AimError("every feature that writes statements is disabled")


def _require_known(name: str, known: list[str], what: str) -> None:
    if name not in known:
        close = difflib.get_close_matches(name.rpartition(".")[2], known, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "`torchtrip features` lists them."
        raise AimError(f"unknown {what} {name!r}. {advice}")
