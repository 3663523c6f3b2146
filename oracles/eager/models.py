"""Gives each run a model of its own, by building it again or by copying the first."""

from __future__ import annotations

from collections.abc import Callable

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import copies


class WeightsSpoiled(Exception):
    """The only copy of the weights has been written to."""


class Models:
    """Building again is the most faithful, and is right where it is quick and gives a new, equal model.

    A large model is built once, and its copies share the weights until something writes to them.
    """

    def __init__(self, build: Callable[[], torch.nn.Module], is_repeatable: bool, may_share: bool) -> None:
        """`is_repeatable` says that a small model is known to be new and equal each time."""
        self._build, self._is_repeatable, self._may_share = build, is_repeatable, may_share
        self._next: Callable[[], torch.nn.Module] = self._first
        self._shared: torch.nn.Module | None = None
        self._writes: list[int] = []

    def __call__(self) -> torch.nn.Module:
        if self._shared is not None and self._writes != _write_counts(self._shared):
            self.stop_sharing()
        return self._next()

    def stop_sharing(self) -> None:
        """To be called when the weights have been written to."""
        if (spoiled := self._shared) is not None:
            if _overlap(spoiled, fresh := self._build()):
                raise WeightsSpoiled
            self._shared, self._next = None, lambda: copies.copy_model(fresh)

    def _first(self) -> torch.nn.Module:
        """It is the very model that the case has built, as the reducer watches its constructors."""
        first = self._build()
        self._next = self._build
        is_large = copies.size_in_bytes(_held(first)) >= copies.LARGE_BYTES
        if is_large and self._may_share and not copies.closes_over_itself(first):
            self._keep_copy_of(first, shares_weights=True)
        elif not self._is_repeatable:
            second = self._build()
            if _overlap(first, second) or not _are_equal(first, second):
                self._keep_copy_of(first, shares_weights=False)
            else:
                # A constructor may set globals, which belong to the model that was built last.
                return second
        return first

    def _keep_copy_of(self, model: torch.nn.Module, shares_weights: bool) -> None:
        """A model with something that cannot be copied, such as a lock, is built again after all."""
        try:
            kept = copies.copy_model(model, shares_weights)
        except Exception as error:
            if _overlap(model, self._build()):
                self._next = self._first
                raise TypeError(f"it is built only once, and cannot be copied: {error}") from error
            return
        self._next = lambda: copies.copy_model(kept, shares_weights)
        if shares_weights:
            self._shared, self._writes = kept, _write_counts(kept)


def _held(model: torch.nn.Module) -> list[torch.Tensor]:
    return [*model.parameters(), *model.buffers()]


def _write_counts(model: torch.nn.Module) -> list[int]:
    return list(map(dispatch.write_count, model.parameters()))


def _overlap(first: torch.nn.Module, second: torch.nn.Module) -> bool:
    def parts(model: torch.nn.Module) -> set[int]:
        return {*map(id, model.modules()), *(dispatch.storage_id(x) or id(x) for x in _held(model))}

    return bool(parts(first) & parts(second))


def _are_equal(first: torch.nn.Module, second: torch.nn.Module) -> bool:
    def is_equal(a: torch.Tensor, b: torch.Tensor) -> bool:
        try:
            return a.shape == b.shape and bool(((a == b) | (a != a)).all())
        except Exception:
            # Sparse tensors, and subclasses with few operators.
            return True

    return len(ours := _held(first)) == len(theirs := _held(second)) and all(map(is_equal, ours, theirs))
