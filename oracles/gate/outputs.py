"""Pairs a saved file's outputs with eager's, and finds the outputs that a run did not compare."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare.differences import form
from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.eager.observe import Nodes, Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where


@dataclass(frozen=True)
class Paired:
    # The file's outputs, at eager's places.
    nodes: Nodes
    # The file's own places for the outputs that eager lacks.
    extra: list[Where]
    # Eager's place and the file's, where both have names and only their positions match.
    by_position: list[tuple[Where, Where]]


def leaves(output: Nodes) -> Nodes:
    """All that holds a value. None stands for no output."""
    return {
        key: node
        for key, node in output.items()
        if node is not None and not (isinstance(node, Branch) and node.kind != "opaque")
    }


def pair(case: Case, expected: Nodes, actual: Nodes) -> Paired:
    """By name, and what is left by position."""
    ours, theirs = leaves(expected), leaves(actual)
    by_name = {_name(key): key for key in theirs if _has_name(key)}
    pairs = {key: by_name.pop(_name(key)) for key in ours if _has_name(key) and _name(key) in by_name}
    taken = set(pairs.values())
    places, left = [key for key in ours if key not in pairs], [key for key in theirs if key not in taken]
    # A file may have left out the plain values, or what the user ignores.
    tensors = [key for key in places if isinstance(ours[key], torch.Tensor)]
    choices = itertools.product(
        (places, _kept(case, places), tensors, _kept(case, tensors)), (left, _kept(case, left))
    )
    if equal := next(((a, b) for a, b in choices if len(a) == len(b)), None):
        rest = dict(zip(*equal, strict=True))
    else:
        rest = {} if pairs else _alike_in_order({key: ours[key] for key in places}, theirs)
    taken.update(rest.values())
    return Paired(
        {key: theirs[place] for key, place in {**pairs, **rest}.items()},
        [key for key in theirs if key not in taken],
        [(key, place) for key, place in rest.items() if _has_name(key) and _has_name(place)],
    )


def _has_name(key: Where) -> bool:
    return any(isinstance(step, str) for step in key[1:])


def _name(key: Where) -> tuple[str, ...]:
    return tuple(words.parts_of(words.subscripts(key[1:])))


def _kept(case: Case, places: Sequence[Where]) -> list[Where]:
    return [place for place in places if not case.ignores(place)]


def _alike_in_order(ours: Nodes, theirs: Nodes) -> dict[Where, Where]:
    """With no names and unequal counts, dtypes and shapes tell which outputs are missing."""

    def kind(node: Any) -> Any:
        return form(node) if isinstance(node, torch.Tensor) else type(node)

    pairs, left = {}, list(theirs)
    for key, node in ours.items():
        if (
            at := next((n for n, place in enumerate(left) if kind(theirs[place]) == kind(node)), None)
        ) is not None:
            pairs[key], left = left[at], left[at + 1 :]
    return pairs


def with_numbers_alike(expected: Nodes, actual: Nodes) -> tuple[Nodes, Nodes]:
    """A format that holds only tensors returns a Python number as one, and a float then has its precision."""
    expected, actual = dict(expected), dict(actual)
    for key, given in actual.items():
        if isinstance(expected[key], int | float) and isinstance(given, torch.Tensor) and given.numel() == 1:
            if isinstance(expected[key], float) and given.is_floating_point():
                expected[key], actual[key] = torch.tensor(expected[key], dtype=given.dtype), given.reshape(())
            else:
                actual[key] = given.item()
    return expected, actual


def not_compared(expected: Nodes, actual: Nodes, eager: Sequence[Observation]) -> list[Where]:
    """`actual` has eager's places. `eager` has a run of each call."""

    def is_compared(key: Where, node: Any) -> bool:
        if not isinstance(node, Branch):
            return key in actual
        return node.text is not None and getattr(actual.get(key), "text", None) == node.text

    def is_setting(key: Where, node: Any) -> bool:
        """An object such as a KV cache holds flags and classes too, which no input changes."""
        is_attribute = any(type(step) is words.Attribute for step in key)
        if not is_attribute or isinstance(node, torch.Tensor) or (isinstance(node, Branch) and not node.text):
            return False
        return all(repr(run.output.get(key)) == repr(node) for run in eager if not run.error)

    return [
        key for key, node in leaves(expected).items() if not (is_compared(key, node) or is_setting(key, node))
    ]
