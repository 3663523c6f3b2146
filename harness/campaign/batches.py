"""Settles several cases at once, where they can share a fixed cost. The others are then run alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torchtrip.harness import reducer
from torchtrip.harness.campaign.tally import PathTally
from torchtrip.harness.workers import turns
from torchtrip.harness.workers.executor import Cached
from torchtrip.oracles.types import paths, upstream
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import GRAPH_BREAKS
from torchtrip.oracles.types.verdicts import Verdict

# A stage's `batch` counts programs of this many operators.
_OPERATORS = 10
# A smaller batch that has failed is not halved: its cases alone cost about the same.
_LEAST_TO_HALVE = 4
# Beside this, a run of the C++ compiler costs little, and the schedule still hears back often.
_BATCH_SECONDS = 30.0
# What runs the change must soon become a parent.
_AIMED_BATCH_SECONDS = 12.0
_FIRST_OF_A_SOURCE = 5

# Is told what the cases of a joined batch have reached between them.
Note = Callable[[Path, Sequence[Input], dict[str, int]], None]


@dataclasses.dataclass(frozen=True)
class Failed:
    """A batch that did not pass, as one case, and its programs that must now run alone."""

    whole: Input
    suspects: list[Input]


def size(most: int, tally: PathTally, source: str, seconds_left: float, is_aimed: bool = False) -> int:
    """How many cases to send. A first result should come soon, and what has paused at the end is lost."""
    if not tally.sent:
        return 2
    if not tally.cases[source]:
        return min(most, _FIRST_OF_A_SOURCE)
    seconds = _AIMED_BATCH_SECONDS if is_aimed else _BATCH_SECONDS
    seconds = min(seconds, 0.7 * seconds_left) if seconds_left > 0 else seconds
    cost = max(tally.sources[source] / tally.cases[source], 1e-3)
    return max(2, min(most, int(seconds / cost)))


def clear(
    executor: Cached,
    path: Path,
    cases: Sequence[Input],
    note: Note | None,
    should_stop: Callable[[], bool],
) -> list[Failed]:
    """Has `executor` remember each case that is settled. A half comes before its batch in the result.

    With no `note`, no cases are joined, so that each has a signal of its own.
    """
    if executor.build.batch(path) < 2 or len(cases) < 2:
        return []
    failed = _join(executor, path, cases, note, should_stop) if note else []
    if executor.build.takes_turns(path):
        suspects = {case for batch in failed for case in batch.suspects}
        turns.run(executor, path, [case for case in cases if case not in suspects], should_stop)
    return failed


def _join(
    executor: Cached,
    path: Path,
    cases: Sequence[Input],
    note: Note,
    should_stop: Callable[[], bool],
) -> list[Failed]:
    """Converts cases as parts of one model."""

    def ask(service: str, some: Sequence[Input]) -> Any:
        return executor.ask(service, some[0], path, sources=[case.source for case in some])

    queue: list[list[Input]] = []
    for positions in ask("group_batches", cases) or ():
        group = [cases[at] for at in positions]
        if executor.build.is_slow(path):
            group = [case for case in group if not should_stop() and _passes_cheaply(executor, case, path)]
        operators = sum(max(reducer.size(case.source).operators, 1) for case in group)
        queue += _split(group, -(-operators // (executor.build.batch(path) * _OPERATORS)))
    failed: list[Failed] = []
    while queue and not should_stop():
        batch = queue.pop()
        if len(batch) < 2 or not (source := ask("join_batch", batch)):
            continue
        answer = executor.ask("run_batch", Input(source), path)
        if answer is None and len(batch) >= _LEAST_TO_HALVE:
            queue += _split(batch, 2)
        suspects, counts = answer or (range(len(batch)), {})
        note(path, batch, counts)
        for number, case in enumerate(batch):
            if number not in suspects:
                executor.remember(case, Result(path, Verdict.PASS, f"equal in a batch of {len(batch)}"))
        if suspects:
            failed.insert(0, Failed(Input(source), [batch[number] for number in suspects]))
    return failed


def unexplained(executor: Cached, path: Path, failed: Sequence[Failed]) -> Iterator[Input]:
    """The batches whose suspects all passed alone. The caller judges each before it takes the next."""

    def verdict(case: Input) -> Verdict | None:
        known = executor.known(case, path)
        return known.result.verdict if known else None

    explained: list[Input] = []
    for batch in failed:
        if all(verdict(case) is Verdict.PASS and case not in explained for case in batch.suspects):
            yield batch.whole
            # A half that fails is less to reduce than the batch that it came from.
            if verdict(batch.whole) is Verdict.FINDING:
                explained += batch.suspects


def _passes_cheaply(executor: Cached, case: Input, path: Path) -> bool:
    """One bad case would cost the batch its run of the compiler, so the cheapest part goes first."""
    first, *_ = *paths.plainer(path, executor.build.resolve(path)[-1]), *path.prefixes, path
    result = executor.judge(case, first)
    if result.verdict is Verdict.FINDING and upstream.first_own(path, executor.build.stages) is None:
        # The whole path might not compare what is wrong here.
        executor.remember(case, dataclasses.replace(result, path=path))
    return result.verdict is Verdict.PASS and not result.counts.get(GRAPH_BREAKS)


def _split(cases: list[Input], count: int) -> list[list[Input]]:
    return [cases[start::count] for start in range(count)]
