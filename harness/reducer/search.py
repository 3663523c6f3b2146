"""Tries candidates against the predicate, and keeps the best case that still fails."""

from __future__ import annotations

import ast
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor

from torchtrip.harness import needs
from torchtrip.harness.reducer import layout
from torchtrip.harness.reducer.program import Program

Predicate = Callable[[str], bool]
# A pass yields edited trees, the most promising first. It never calls the predicate.
# A tree is swept of what the edit left unused. A text is tried as it stands.
Pass = Callable[[Program], Iterable[ast.Module | str]]

# Paths mishandle these in ways of their own, with the same symptoms as a lost in-place update of a buffer.
_SLIPPERY = frozenset({needs.ATTRIBUTE_WRITE, needs.BUFFER_REBIND})


class Stopped(Exception):
    """The caller asked for the best case so far."""


class Search:
    """`current` always fails. It is `best`, except on a detour through larger programs."""

    def __init__(
        self,
        start: Program,
        predicate: Predicate,
        *,
        pool: Executor | None = None,
        jobs: int = 1,
        should_stop: Callable[[], bool] = lambda: False,
        on_improvement: Callable[[str, str], None] = lambda source, name: None,
    ) -> None:
        self.current = self.best = start
        self.attempts = 0
        self._predicate = predicate
        self._map = pool.map if pool else map
        self._jobs = jobs
        self._should_stop = should_stop
        self._on_improvement = on_improvement
        self._verdicts = {_digest(start): True}

    def shrink(self, passes: Sequence[Pass]) -> None:
        """Runs the passes in turn until none of them finds a lighter program."""
        idle = 0
        for chosen in itertools.cycle(passes):
            idle = 0 if self.run(chosen) else idle + 1
            if idle == len(passes):
                return

    def run(self, chosen: Pass) -> bool:
        """One sweep of a pass. After a success it goes on from the same place, not from the start."""
        before, position = self.current, 0
        while found := self._first_failing(chosen, position, lighter=True):
            position, program = found
            # A pass that halves its work begins with the two halves, which are new after either one goes.
            position = 0 if position < 2 else position
            self.adopt(program, chosen.__name__)
        return self.current is not before

    def step(self, chosen: Pass, as_best: bool = False) -> bool:
        """Moves to the first candidate that still fails, even if it is heavier."""
        found = self._first_failing(chosen, 0, lighter=False)
        if found:
            self.adopt(found[1], chosen.__name__, as_best)
        return found is not None

    def adopt(self, program: Program, name: str, as_best: bool = False) -> None:
        self.current = program
        if program is not self.best and (as_best or program.weight < self.best.weight):
            self.best = program
            self._on_improvement(program.source, name)

    def any_fails(self, candidates: Iterable[ast.Module | str]) -> bool:
        return self._first_failing(lambda _: candidates, 0, lighter=False) is not None

    def _first_failing(self, chosen: Pass, start: int, lighter: bool) -> tuple[int, Program] | None:
        # The first failing candidate in order wins, so the result does not depend on `jobs` or on timing.
        candidates = self._candidates(chosen, start, lighter)
        while batch := list(itertools.islice(candidates, self._jobs)):
            new = {key: program for _, program in batch if (key := _digest(program)) not in self._verdicts}
            self.attempts += len(new)
            answers = self._map(self._predicate, [program.source for program in new.values()])
            self._verdicts.update(zip(new, answers, strict=True))
            for position, program in batch:
                if self._verdicts[_digest(program)]:
                    return position, program
        return None

    def _candidates(self, chosen: Pass, start: int, lighter: bool) -> Iterator[tuple[int, Program]]:
        base = self.current
        self._check_stop()
        for position, edited in itertools.islice(enumerate(chosen(base)), start, None):
            self._check_stop()
            program = base.from_text(edited) if isinstance(edited, str) else base.derive(edited)
            if program is None or program.source == base.source:
                continue
            known = self._verdicts.get(_digest(program))
            if known is False:
                continue
            if (program.needs - base.needs) & _SLIPPERY:
                continue
            if _shares_state(program) and not _shares_state(base):
                continue
            if lighter and program.weight >= base.weight:
                continue
            # An eager run costs a fraction of the predicate, and most careless edits already fail there.
            if known is None and base.runs and not program.runs:
                self._verdicts[_digest(program)] = False
                continue
            # It may well fail alike, and a maintainer would close the report.
            if base.runs and program.is_ill_formed and not base.is_ill_formed:
                continue
            yield position, program

    def _check_stop(self) -> None:
        if self._should_stop():
            raise Stopped


def _shares_state(program: Program) -> bool:
    """Without the hook, eager and the path change the same globals, and differ for that reason alone."""
    return bool(program.needs & {needs.GLOBAL, needs.CLASS_ATTRIBUTE}) and not layout.hook(program.tree)


def _digest(program: Program) -> bytes:
    return hashlib.sha1(program.source.encode(errors="surrogatepass"), usedforsecurity=False).digest()
