"""Searches for inputs on which a path fails, with Hypothesis, and shrinks them."""

from __future__ import annotations

import dataclasses
import functools
import random
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import strategies

from torchtrip.harness.workers.executor import PLAIN, Executor
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import TIME_LIMIT, Errors, Result
from torchtrip.oracles.types.settings import GateOptions, Variation
from torchtrip.oracles.types.verdicts import Verdict

Json = dict[str, Any]

# Simplest first, which is the way that Hypothesis shrinks.
_STYLES = {
    "same": "",
    "fresh": "has new values",
    "negated": "is negated",
    "zeros": "is all zeros",
    "ones": "is all ones",
    "small": "is scaled by 0.001",
    "large": "is scaled by 1000",
}


class _OverALimit(BaseException):
    """Ends the search at once. Hypothesis would try to shrink an Exception."""


def search(
    executor: Executor, case: Input, result: Result, is_file: bool, *, examples: int, seed: int
) -> tuple[Result, Input]:
    """`result`, or a worse one on inputs that the search found. A finding is worse than a baked-in branch."""
    if result.is_over_a_limit or not (
        result.verdict in (Verdict.PASS, Verdict.INCONCLUSIVE) or result.is_baked_in
    ):
        return result, case

    def with_calls(*variations: Variation) -> Input:
        return dataclasses.replace(
            case, gate=dataclasses.replace(case.gate or GateOptions(), variations=variations)
        )

    if not (inputs := executor.ask("describe_inputs", with_calls(), PLAIN if is_file else result.path)):
        detail = "the search for more inputs could not start, for lack of time or memory"
        return (
            Result(result.path, Verdict.INCONCLUSIVE, detail, rule=TIME_LIMIT) if result.compared else result
        ), case
    tried: dict[str, Result] = {}
    order: list[tuple[Variation, Result]] = []

    def run(variation: Variation) -> Result:
        if repr(variation) not in tried:
            tried[repr(variation)] = (executor.judge_file if is_file else executor.blame)(
                with_calls(variation), result.path
            )
            order.append((variation, tried[repr(variation)]))
        # A run that was cut short has found nothing, which must not count as a pass.
        if tried[repr(variation)].is_over_a_limit:
            raise _OverALimit(tried[repr(variation)])
        return tried[repr(variation)]

    # Both searches draw the same examples, so the second runs nothing new until it shrinks.
    goals: list[Callable[[Result], bool]] = [lambda found: found.verdict is Verdict.FINDING]
    if not result.is_baked_in:
        goals.append(lambda found: found.is_baked_in and not found.is_allowed)
    for goal in goals:
        try:
            variation = hypothesis.find(
                _variations(inputs),
                lambda variation, goal=goal: goal(run(variation)),  # type: ignore[misc]
                settings=hypothesis.settings(max_examples=examples, database=None, deadline=None),
                random=random.Random(seed),
            )
        except hypothesis.errors.NoSuchExample:
            continue
        except _OverALimit as error:
            if not (hits := [made for made, found in order if goal(found)]):
                return dataclasses.replace(error.args[0], verdict=Verdict.INCONCLUSIVE), case
            variation = hits[-1]
        found = run(variation)
        found = dataclasses.replace(found, detail=f"when {_explain(variation, inputs)}: {found.detail}")
        return found, with_calls(variation)
    errors = [found.errors for found in (result, *tried.values()) if found.errors]
    worst = functools.reduce(Errors.join, errors) if errors else None
    return dataclasses.replace(result, tried=(*result.tried, f"{len(tried)} more inputs"), errors=worst), case


def _variations(inputs: Json) -> strategies.SearchStrategy[Variation]:
    styles = {name: strategies.sampled_from(list(_STYLES)) for name in inputs["inputs"]}
    sizes = (
        strategies.none() | strategies.integers(d["least"], min(2 * d["seen"][0] + 2, d["most"] or 2**62))
        for d in inputs["dimensions"]
    )
    values = strategies.fixed_dictionaries(styles)
    return strategies.builds(Variation, values, strategies.tuples(*sizes), strategies.integers(0, 1000))


def _explain(variation: Variation, inputs: Json) -> str:
    values = [f"{name} {_STYLES[style]}" for name, style in variation.values.items() if style != "same"]
    sizes = zip(inputs["dimensions"], variation.sizes, strict=True)
    changes = [*values, *(f"{dimension['name']} is {size}" for dimension, size in sizes if size is not None)]
    return " and ".join(changes) or "the example call is repeated"
