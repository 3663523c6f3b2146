"""Pairs a saved file's outputs with eager's, and finds the outputs that a run did not compare."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare.differences import form, tensor_errors
from torchtrip.oracles.eager.case import Case
from torchtrip.oracles.eager.observe import Nodes, Observation
from torchtrip.oracles.eager.trees import Branch
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Where

# Relative to its largest element, a tensor that is further off than this is another output.
_NEAR = 0.1


@dataclass(frozen=True)
class Paired:
    # The file's outputs, at eager's places.
    nodes: Nodes
    # The file's own places for the outputs that eager lacks.
    extra: list[Where]
    # Eager's place and the file's, where both have names and only their positions match.
    by_position: list[tuple[Where, Where]]
    # The file's dtypes and eager's, for the outputs that were cast.
    casts: set[tuple[torch.dtype, torch.dtype]]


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
    named = [key for key in theirs if _has_name(key)]
    meant = saved_file.by_name(list(map(_name, named)), {key: _name(key) for key in ours}, case.file_names)
    pairs = {key: place for key, place in zip(meant, named, strict=True) if key}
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
        rest = {} if pairs else alike_in_order({key: ours[key] for key in places}, theirs)
    taken.update(rest.values())
    pairs |= rest
    casts: set[tuple[torch.dtype, torch.dtype]] = set()

    def as_eager_has(node: Any, given: Any) -> Any:
        if not (isinstance(node, torch.Tensor) and isinstance(given, torch.Tensor)):
            return given
        if node.is_complex() and given.dtype == node.real.dtype and given.shape == (*node.shape, 2):
            return torch.view_as_complex(given.contiguous())
        if saved_file.is_other_precision(node.dtype, given.dtype):
            casts.add((given.dtype, node.dtype))
            return given.to(node.dtype)
        return given

    return Paired(
        {key: as_eager_has(ours[key], theirs[pairs[key]]) for key in ours if key in pairs},
        [key for key in theirs if key not in taken],
        [(key, place) for key, place in rest.items() if _has_name(key) and _has_name(place)],
        casts,
    )


def _has_name(key: Where) -> bool:
    return any(isinstance(step, str) for step in key[1:])


def _name(key: Where) -> str:
    return ".".join(str(step).lstrip(".") for step in key[1:])


def _kept(case: Case, places: Sequence[Where]) -> list[Where]:
    return [place for place in places if not case.ignores(place)]


def alike_in_order(ours: Nodes, theirs: Nodes) -> dict[Where, Where]:
    """With no names and unequal counts, dtypes, shapes and values tell which outputs are missing."""

    def kind(node: Any) -> Any:
        return form(node) if isinstance(node, torch.Tensor) else type(node)

    def is_near(node: Any, other: Any) -> bool:
        if kind(node) != kind(other) or not isinstance(node, torch.Tensor):
            return bool(kind(node) == kind(other))
        return not node.numel() or (
            (error := tensor_errors(node, other).scaled) is not None and error < _NEAR
        )

    def aligned(fits: Callable[[Any, Any], bool]) -> dict[Where, Where]:
        pairs, left = {}, list(theirs)
        for key, node in ours.items():
            if (
                at := next((n for n, place in enumerate(left) if fits(node, theirs[place])), None)
            ) is not None:
                pairs[key], left = left[at], left[at + 1 :]
        return pairs

    # An output that is wrong must still be paired, to be found so.
    return max(aligned(is_near), aligned(lambda node, other: kind(node) == kind(other)), key=len)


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
        # A private number may be held as a tensor, as a sliding window's size is.
        is_value = isinstance(node, torch.Tensor) and (node.dim() or not str(key[-1]).startswith("._"))
        if not is_attribute or is_value or (isinstance(node, Branch) and not node.text):
            return False
        return all(repr(run.output.get(key)) == repr(node) for run in eager if not run.error)

    return [
        key for key, node in leaves(expected).items() if not (is_compared(key, node) or is_setting(key, node))
    ]
