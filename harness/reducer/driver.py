"""Runs the passes in the order that spends the fewest predicate calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from torchtrip.harness import syntax
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reducer import passes
from torchtrip.harness.reducer.passes import calls, descent, pinning, tensors, text
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.harness.reducer.search import Predicate, Search, Stopped

_EVERY_PASS = [*passes.POLISH, *passes.STRUCTURE]
# Passes, and Python's own ast.unparse, recurse through a tree with several frames for each level.
DEEPEST = 150


@dataclass(frozen=True)
class Reduction:
    source: str
    # How many times the predicate was called.
    attempts: int
    # False when `should_stop` ended it early.
    finished: bool


def require_shallow(name: str, source: str) -> None:
    depth, line = syntax.deepest(source)
    if depth > DEEPEST:
        raise BadInput(
            f"{name}: line {line} is nested {depth} levels deep, and at most {DEEPEST} can be reduced. "
            "Split that expression into several statements."
        )


def reduce(
    source: str,
    predicate: Predicate,
    recorder: Recorder,
    *,
    jobs: int = 1,
    should_stop: Callable[[], bool] = lambda: False,
    on_improvement: Callable[[str, str], None] = lambda source, pass_name: None,
    rough: bool = False,
) -> Reduction:
    """The smallest case found for which `predicate` holds, as it must for `source`.

    `rough` leaves shapes, values and names as they are.
    """
    with ThreadPoolExecutor(jobs) if jobs > 1 else contextlib.nullcontext() as pool:
        search = Search(
            Program(split_main_block(source)[0], recorder),
            predicate,
            pool=pool,
            jobs=max(jobs, 1),
            should_stop=should_stop,
            on_improvement=on_improvement,
        )
        try:
            _reduce(search, rough)
        except Stopped:
            return Reduction(search.best.source, search.attempts, finished=False)
    return Reduction(search.best.source, search.attempts, finished=True)


def _reduce(search: Search, rough: bool) -> None:
    if text.tidied(search.current) != search.current.source and not search.step(text.reprint, as_best=True):
        # The failure is in how the text is written, which no tree keeps.
        search.shrink([text.delete_lines])
        return
    while True:
        start = search.best
        _remove_structure(search)
        if rough:
            return
        operators = search.current.weight.operators
        search.shrink(_EVERY_PASS)
        if search.current is not search.best:
            # A detour through a larger text did not pay.
            search.current = search.best
            search.shrink(_EVERY_PASS)
        # Polish can open the way to cuts that need pinning or descent, which only the first phase tries.
        if search.best is start or search.best.weight.operators in (0, 1, operators):
            break
    if search.step(pinning.write_out_inputs):
        search.shrink([tensors.fewer_dimensions, tensors.smaller_sizes])
        search.shrink(_EVERY_PASS)


def _remove_structure(search: Search) -> None:
    if search.current.calls is None:
        search.step(calls.write_out_calls)
    search.run(calls.fewer_calls)
    if search.current.forward is None:
        _descend(search)
    if pinning.is_exposed(search.current) and not search.any_fails([pinning.reseeded(search.current)]):
        search.current = search.current.with_exact(True)
        search.shrink(passes.STRUCTURE)
        search.current = search.current.with_exact(False)
        if search.current.dead:
            search.step(pinning.pin_and_sweep)
    search.shrink(passes.STRUCTURE)
    while _descend(search):
        search.shrink(passes.STRUCTURE)


def _descend(search: Search) -> bool:
    """The text may grow here, since it comes to spell out what a library or a loop had built."""
    before = search.current
    while descent.hides_modules(search.current) and search.step(descent.descend, as_best=True):
        pass
    return search.current is not before
