"""Finds the decomposition, pattern, pass or lowering at fault, mostly by torch's CompilerBisector."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator

from torchtrip.oracles.compat import dynamo
from torchtrip.oracles.stages.compile import inductor_patterns
from torchtrip.oracles.types.experiment import Context, Experiment, needed

# The bisector has only one switch for all the patterns of a pass.
_PATTERNS = "patterns"
# Each with the word for one of its parts.
_INDUCTOR = {
    _PATTERNS: "pattern",
    "pre_grad_passes": "pre-grad pass",
    "joint_graph_passes": "joint graph pass",
    "post_grad_passes": "post-grad pass",
    "lowerings": "lowering",
}


def in_decompositions(fails: Experiment) -> Iterator[str]:
    return _search(fails, {"decomposition": "decomposition"})


def in_inductor(fails: Experiment, name: str = "inductor") -> Iterator[str]:
    yield name
    yield from _search(fails, _INDUCTOR)


def _search(fails: Experiment, subsystems: dict[str, str]) -> Iterator[str]:
    used: dict[str, dict[str, None]] = {subsystem: {} for subsystem in subsystems}

    def note(subsystem: str, part: Callable[[], str]) -> bool:
        if subsystem in used:
            used[subsystem][_name(part())] = None
        return False

    if not dynamo.has_bisector() or not fails(_switching(note)):
        return
    for subsystem, word in subsystems.items():
        found = needed(fails, functools.partial(_without, subsystem), list(used[subsystem]))
        if found is not None:
            yield from (word, *found)
            return


def _without(subsystem: str, names: Collection[str]) -> Context:
    return _switching(lambda asked, part: asked == subsystem and _name(part()) in names)


@contextlib.contextmanager
def _switching(is_off: Callable[[str, Callable[[], str]], bool]) -> Iterator[None]:
    with (
        dynamo.bisecting(is_off),
        inductor_patterns.switching_off(lambda name: is_off(_PATTERNS, lambda: name)),
    ):
        yield


def _name(description: str) -> str:
    """Nodes of one operator differ by a number. An operator reads <OpOverload(op='aten.abs', ...)>."""
    operator = re.search(r"op='([\w.]+)'", description)
    if operator:
        return operator[1]
    return description if "." in description else re.sub(r"_\d+$", "", description)
