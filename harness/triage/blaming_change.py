"""Which of several changed functions causes a failure. Each experiment takes back a part of the change."""

from __future__ import annotations

import json
import tempfile
import tokenize
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from torchtrip.harness.problems import Problem
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.change import Changed, Hunk
from torchtrip.oracles.types.paths import Path as Stages
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Verdict
from torchtrip.oracles.worker.overlay import VARIABLE


def at_fault(
    changes: Sequence[Changed],
    interpreters: Interpreters,
    case: Input,
    path: str,
    should_stop: Callable[[], bool],
) -> Changed | None:
    """The one without which the case passes. None if that takes several, or if time runs out."""
    measuring = interpreters.fastest_for(path, probes=True)
    # The first run fills caches, and only the second has the lines of a file that the first imports.
    requests = (
        Request(case, Stages(path), fresh=is_first, coverage=True, lines=True) for is_first in (True, False)
    )
    runs = [measuring.run(request).reached for request in requests]
    revertible = [each for each in changes if each.hunks]
    ran = [each for each in revertible if any(map(each.lines_ran, runs))]

    def cures(some: Sequence[Changed]) -> bool:
        return not should_stop() and _passes_without(some, interpreters, case, path)

    # Code that runs only on import, or that crashes, leaves no signal.
    return search(ran, cures) or search([each for each in revertible if each not in ran], cures)


def search(suspects: Sequence[Changed], cures: Callable[[Sequence[Changed]], bool]) -> Changed | None:
    """By halves. The answer has always been tried alone."""
    is_shown = False
    while len(suspects) > 1:
        half = suspects[: len(suspects) // 2]
        suspects = half if (is_shown := cures(half)) else suspects[len(half) :]
    return suspects[0] if suspects and (is_shown or cures(suspects)) else None


def _passes_without(changes: Sequence[Changed], interpreters: Interpreters, case: Input, path: str) -> bool:
    """It takes a new interpreter, since a function may have done its work on import."""
    hunks: dict[str, set[Hunk]] = defaultdict(set)
    for each in changes:
        hunks[each.place].update(each.hunks)
    with tempfile.TemporaryDirectory(prefix="torchtrip-") as folder:
        overlay = Path(folder, "overlay.json")
        overlay.write_text(json.dumps({place: reverted(place, own) for place, own in hunks.items()}))
        try:
            with interpreters.another({VARIABLE: str(overlay)}) as executor:
                return (
                    not executor.why_unavailable(path) and executor.judge(case, path).verdict is Verdict.PASS
                )
        except Problem:
            # The rest of the change does not import without this part.
            return False


def reverted(place: str, hunks: set[Hunk]) -> str:
    with tokenize.open(place) as stream:
        lines = stream.read().split("\n")
    for hunk in sorted(hunks, key=lambda hunk: hunk.start, reverse=True):
        lines[hunk.start : hunk.end] = hunk.old
    return "\n".join(lines)
