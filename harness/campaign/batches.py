"""Finds the cases that pass by converting several at once. The others are then run alone."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.workers.executor import Cached
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import GRAPH_BREAKS
from torchtrip.oracles.types.verdicts import Verdict

# A smaller batch that has failed is not halved: its cases alone cost about the same.
_LEAST_TO_HALVE = 4
# A backward graph, a recompile, a graph break or Python state makes a program four times as slow, and keeps
# it out of a batch. So two turns in three get programs without them, and each kind about half of the time.
_TURNS = 3
_INFERENCE = "no-grad"
_SLOW_FEATURES = (
    *("gradients", "graph-breaks", "value-branches", "seeded-randomness", "failing-calls"),
    *("new-sizes", "new-dtypes", "new-requires-grad", "dynamic-dims", "size-arithmetic", "related-sizes"),
    *("changing-arguments", "changing-attributes", "changing-grad-mode", "scalar-inputs", "optional-inputs"),
    *("attribute-updates", "global-state", "class-state", "cell-state", "parameter-writes"),
    *("deques", "sets", "ordered-dicts", "container-methods", "dataclasses", "data-dependent-sizes"),
)


@dataclasses.dataclass(frozen=True)
class Failed:
    """A batch that did not pass, as one case, and its programs that must now run alone."""

    whole: Input
    suspects: list[Input]


def next_cases(options: GeneratorOptions, batch: int, turn: int) -> tuple[GeneratorOptions, int]:
    """What to write for this turn of a path that batches, and how many."""
    # A feature that the user asks for may mean nothing without a backward.
    is_free = _INFERENCE in options.disable or bool(set(options.enable) - {_INFERENCE, "sweep"})
    if is_free or turn % _TURNS == _TURNS - 1:
        return options, batch // 2
    enable, disable = (*options.enable, _INFERENCE), (*options.disable, *_SLOW_FEATURES)
    return dataclasses.replace(options, enable=enable, disable=disable), batch


def clear(
    executor: Cached,
    path: Path,
    cases: Sequence[Input],
    reached: Counter[str],
    should_stop: Callable[[], bool],
) -> list[Failed]:
    """Has `executor` remember each case that is settled. A half comes before its batch in the result."""
    size = executor.build.batch(path)
    if size < 2 or len(cases) < 2:
        return []
    if executor.build.is_slow(path):
        cases = [case for case in cases if not should_stop() and _passes_cheaply(executor, case, path)]

    def ask(service: str, some: Sequence[Input]) -> Any:
        return executor.ask(service, some[0], path, sources=[case.source for case in some])

    groups = ask("group_batches", cases) if len(cases) > 1 else None
    queue = [batch for group in groups or () for batch in _split([cases[at] for at in group], size)]
    failed: list[Failed] = []
    while queue and not should_stop():
        batch = queue.pop()
        if len(batch) < 2 or not (source := ask("join_batch", batch)):
            continue
        answer = executor.ask("run_batch", Input(source), path)
        if answer is None and len(batch) >= _LEAST_TO_HALVE:
            queue += _split(batch, (len(batch) + 1) // 2)
        suspects, counts = answer or (range(len(batch)), {})
        reached.update(counts)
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
    if result.verdict is Verdict.FINDING:
        # The whole path might not compare what is wrong here.
        executor.remember(case, dataclasses.replace(result, path=path))
    return result.verdict is Verdict.PASS and not result.counts.get(GRAPH_BREAKS)


def _split(cases: list[Input], most: int) -> list[list[Input]]:
    count = -(-len(cases) // most)
    return [cases[start::count] for start in range(count)]
