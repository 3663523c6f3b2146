"""Searches for inputs on which a path fails, with Hypothesis, and shrinks them."""

from __future__ import annotations

import dataclasses
import random
from typing import Any

import hypothesis
from hypothesis import strategies

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.workers.process import Lost, Raised
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.result import Result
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


def is_baked_in(result: Result) -> bool:
    return result.verdict is Verdict.UNSUPPORTED and (result.rule or "").endswith("-specialized")


def search(runner: Runner, case: CaseFile, result: Result, *, examples: int, seed: int) -> Result:
    """`result`, or a worse one on inputs that the search found. A finding is worse than a baked-in branch."""
    if result.verdict not in (Verdict.PASS, Verdict.INCONCLUSIVE) and not is_baked_in(result):
        return result
    given = dataclasses.replace(case, variations=())
    try:
        inputs = runner.ask("describe_inputs", given, result.path)
    except (Lost, Raised):
        return result
    tried: dict[str, Result] = {}

    def run(variation: Json) -> Result:
        if repr(variation) not in tried:
            tried[repr(variation)] = runner.blame(
                dataclasses.replace(given, variations=(variation,)), result.path
            )
        return tried[repr(variation)]

    # Both searches draw the same examples, so the second runs nothing new until it shrinks.
    goals = [lambda found: found.verdict is Verdict.FINDING] + [is_baked_in] * (not is_baked_in(result))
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
        found = run(variation)
        if found.verdict is Verdict.FINDING:
            varied = dataclasses.replace(given, variations=(variation,))
            found = dataclasses.replace(found, culprit=runner.culprit(varied, found))
        return dataclasses.replace(found, detail=f"when {_explain(variation, inputs)}: {found.detail}")
    return dataclasses.replace(result, detail=f"{result.detail}; {len(tried)} more inputs tried")


def _variations(inputs: Json) -> strategies.SearchStrategy[Json]:
    styles = {name: strategies.sampled_from(list(_STYLES)) for name in inputs["inputs"]}
    sizes = (strategies.none() | strategies.integers(1, 2 * d["size"] + 2) for d in inputs["dimensions"])
    return strategies.fixed_dictionaries(
        {
            "values": strategies.fixed_dictionaries(styles),
            "sizes": strategies.tuples(*sizes),
            "seed": strategies.integers(0, 1000),
        }
    )


def _explain(variation: Json, inputs: Json) -> str:
    values = [f"{name} {_STYLES[style]}" for name, style in variation["values"].items() if style != "same"]
    sizes = zip(inputs["dimensions"], variation["sizes"], strict=True)
    changes = [*values, *(f"{dimension['name']} is {size}" for dimension, size in sizes if size is not None)]
    return " and ".join(changes) or "the example call is repeated"
