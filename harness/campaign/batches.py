"""Finds the cases that pass by converting several at once. The others are then run alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.workers.hurried import HurriedRunner
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import GRAPH_BREAKS
from torchtrip.oracles.types.verdicts import Verdict

# A smaller batch that has failed is not halved: its cases alone cost about the same.
_LEAST_TO_HALVE = 4
# A backward graph, a recompile, a graph break or Python state makes a program four times as dear, and keeps
# it out of a batch. So two turns in three get programs without them, and each kind about half of the time.
_TURNS = 3
_INFERENCE = "no-grad"
_DEAR = (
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
    enable, disable = (*options.enable, _INFERENCE), (*options.disable, *_DEAR)
    return dataclasses.replace(options, enable=enable, disable=disable), batch


def clear(
    runner: HurriedRunner,
    path: str,
    cases: Sequence[CaseFile],
    known: Sequence[dict[str, Result]],
    should_stop: Callable[[], bool],
) -> list[list[int]]:
    """Adds to the `known` results of each case that is settled. Returns those of each failing batch."""
    installation = runner.interpreter.installation
    size = installation.batch(path)
    if size < 2 or len(cases) < 2:
        return []
    numbers = list(range(len(cases)))
    if installation.is_slow(path):
        # One bad case would cost the batch its run of the compiler, so the cheapest part goes first.
        first = next(iter(paths.plainer(path, installation.resolve(path)[-1])), paths.prefixes(path)[0])
        for case, results in zip(cases, known, strict=True):
            if first not in results and not should_stop():
                results[first] = runner.run(case, first)
            if first in results and results[first].verdict is Verdict.FINDING:
                # The path might not compare what is wrong here.
                results[path] = dataclasses.replace(results[first], path=path)
        numbers = [number for number in numbers if _is_whole(known[number].get(first))]
    groups = runner.groups([cases[number] for number in numbers], path) if len(numbers) > 1 else []
    queue = [[numbers[at] for at in batch] for group in groups for batch in _split(group, size)]
    doubted = []
    while queue and not should_stop():
        batch = queue.pop()
        outcome = runner.cleared([cases[number] for number in batch], path)
        if outcome is None and len(batch) >= _LEAST_TO_HALVE:
            queue += _split(batch, (len(batch) + 1) // 2)
        if suspects := [n for at, n in enumerate(batch) if outcome is None or not outcome[at]]:
            doubted.append(suspects)
        for number, passed in zip(batch, outcome or (), strict=False):
            if passed:
                known[number][path] = Result(path, Verdict.PASS, f"equal in a batch of {len(batch)}")
    return doubted


def _is_whole(result: Result | None) -> bool:
    return result is not None and result.verdict is Verdict.PASS and not result.counts.get(GRAPH_BREAKS)


def _split(numbers: list[int], most: int) -> list[list[int]]:
    count = -(-len(numbers) // most)
    return [numbers[start::count] for start in range(count)]
