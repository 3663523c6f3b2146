"""Finds the cases that pass by converting several at once. The others are then run alone."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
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
) -> list[list[Input]]:
    """Has `executor` remember each case that is settled. Returns the suspects of each failing batch."""
    size = executor.build.batch(path)
    if size < 2 or len(cases) < 2:
        return []
    if executor.build.is_slow(path):
        cases = [case for case in cases if not should_stop() and _passes_cheaply(executor, case, path)]

    def ask(service: str, some: Sequence[Input]) -> Any:
        return executor.ask(service, some[0], path, sources=[case.source for case in some])

    groups = ask("group_batches", cases) if len(cases) > 1 else None
    queue = [batch for group in groups or () for batch in _split([cases[at] for at in group], size)]
    doubted = []
    while queue and not should_stop():
        batch = queue.pop()
        answer = ask("run_batch", batch)
        if answer is None and len(batch) >= _LEAST_TO_HALVE:
            queue += _split(batch, (len(batch) + 1) // 2)
        passed, counts = answer or ([False] * len(batch), {})
        reached.update(counts)
        for case in itertools.compress(batch, passed):
            executor.remember(case, Result(path, Verdict.PASS, f"equal in a batch of {len(batch)}"))
        if not all(passed):
            doubted.append([case for case, has_passed in zip(batch, passed, strict=True) if not has_passed])
    return doubted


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
