"""Checks a backward against its own forward, by finite differences under one seed.

A backward that draws its dropout mask again has the right distribution, so no comparison with eager shows it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.eager import observe, trees
from torchtrip.oracles.eager.case import RUN_SEED, copies_of
from torchtrip.oracles.eager.observe import Nodes, Observer
from torchtrip.oracles.run.converted import Converted

# Relative to the size of each input. The two must give one slope, or the function is not smooth there.
_STEPS = (1e-2, 2e-3)
_AGREES, _DIFFERS = 0.01, 0.04
_SEEDS = range(RUN_SEED, RUN_SEED + 4)


def objection(converted: Converted, path: Observer, eager: Observer, call: int) -> str | None:
    """It must be wrong under each seed, and eager right under each, which a model that detaches is not."""
    ratios = []
    for seed in _SEEDS:
        converted.conversion.announce(converted.step(call))
        ratios.append(ratio := _slope_ratio(dataclasses.replace(path, run_seed=seed), converted.model, call))
        if not abs(ratio - 1) > _DIFFERS:
            return None
    converted.conversion.announce(None)
    own = (
        _slope_ratio(dataclasses.replace(eager, run_seed=seed), eager.case.model(), call) for seed in _SEEDS
    )
    if not all(abs(ratio - 1) < _AGREES for ratio in own):
        return None
    return (
        f"call {call}: along its own gradient, the forward rises {ratios[0]:.2f} times as fast as that says"
    )


def _slope_ratio(observer: Observer, model: Callable[..., Any], call: int) -> float:
    """The measured slope over the one that the gradient claims. NaN where none can be measured."""
    run, given = observer.run(model, call), observer.case.given_calls()[call]
    leaves = {**observe.inputs_of(given), **observe.parameters(model, observer.parameters)}
    pairs = [(leaves[key[1:]], g) for key, g in run.gradients.items() if g.is_floating_point() and g.any()]
    steps = [(x, g * (float(x.detach().norm()) or 1) / g.norm()) for x, g in pairs]
    claimed = sum(float((g.double() * step).sum()) for (_, g), (_, step) in zip(pairs, steps, strict=True))

    def loss(distance: float) -> float:
        moved = {id(x): (x.detach() + distance * step.to(x.device)) for x, step in steps}
        weights = {x: x.data for x, _ in steps if isinstance(x, torch.nn.Parameter)}
        inputs = {id(x): trees.move_input(x, lambda _, x=x: moved[id(x)]) for x, _ in steps}  # type: ignore[misc]
        case = dataclasses.replace(observer.case, calls=lambda: copies_of([given.copy(inputs)]))
        try:
            # The memory of a large model's weights is shared, and so must not be written to.
            for weight in weights:
                weight.data = moved[id(weight)]
            return _loss(dataclasses.replace(observer, case=case, gradients=False).run(model, 0).output)
        finally:
            for weight, data in weights.items():
                weight.data = data

    if not claimed > 0 or loss(0) != _loss(run.output):
        return math.nan
    coarse, fine = ((loss(step) - loss(-step)) / (2 * step) / claimed for step in _STEPS)
    return fine if abs(coarse - fine) < _AGREES else math.nan


def _loss(output: Nodes) -> float:
    """The sum whose gradient an observer takes."""
    floats = [x for x in output.values() if isinstance(x, torch.Tensor) and x.is_floating_point()]
    return (
        sum(float((x.to_dense().double() * observe.loss_weights(x)).sum()) for x in floats)
        if floats
        else math.nan
    )
