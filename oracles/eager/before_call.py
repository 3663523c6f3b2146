"""Runs a case's `before_call`, and keeps what it changes outside a model apart for each model."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

# A global of the case, or an attribute of one of its classes: (class or None, name).
Place = tuple[type | None, str]


@dataclass
class _Surroundings:
    values: dict[Place, Any]
    grad_mode: bool | None = None


class BeforeCall:
    """Eager, the path and the reruns take turns in one namespace, so each model has globals of its own."""

    def __init__(
        self, hook: Callable[[Any, int], object], names: dict[str, Any], count: Callable[[], int]
    ) -> None:
        self._hook, self._names, self.count = hook, names, count
        self._initial = self._read()
        self._of: weakref.WeakKeyDictionary[Any, _Surroundings] = weakref.WeakKeyDictionary()
        self._current = _Surroundings({})

    def build(self, model: Callable[[], torch.nn.Module]) -> torch.nn.Module:
        """A model whose globals are as the import left them."""
        self._switch(_Surroundings(_copied(self._initial)))
        self._of[built := model()] = self._current
        return built

    def __call__(self, model: Any, index: int) -> None:
        """It sets the grad mode, which the caller restores. A call that the file lacks gets no hook."""
        self._switch(own := self._of.setdefault(model, self._current))
        if own.grad_mode is not None:
            torch.set_grad_enabled(own.grad_mode)
        before = torch.is_grad_enabled()
        if 0 <= index < self.count():
            self._hook(model, index)
        if torch.is_grad_enabled() != before:
            own.grad_mode = not before

    def globals_by_name(self, initial: bool = False) -> dict[str, Any]:
        values = self._initial if initial else self._read()
        return {f"{owner.__name__}.{name}" if owner else name: v for (owner, name), v in values.items()}

    def _switch(self, other: _Surroundings) -> None:
        if other is self._current:
            return
        self._current.values, self._current = self._read(), other
        for owner, name in self._read().keys() - other.values.keys():
            delattr(owner, name) if owner else self._names.pop(name)
        for (owner, name), value in other.values.items():
            setattr(owner, name, value) if owner else self._names.update({name: value})

    def _read(self) -> dict[Place, Any]:
        return {place: value for place, value in self._members() if self._is_data(place[1], value)}

    def _members(self) -> Iterator[tuple[Place, Any]]:
        for name, value in self._names.items():
            yield (None, name), value
            if isinstance(value, type) and self._is_own(value):
                yield from (((value, key), member) for key, member in vars(value).items() if key[0] != "_")

    def _is_own(self, kind: type) -> bool:
        return bool(kind.__module__ == self._names["__name__"])

    def _is_data(self, name: str, value: Any) -> bool:
        kind = type(value)
        if name.startswith("__") or callable(value) or kind.__class__.__module__ == "enum":
            return False
        plain = bool, int, float, complex, str, tuple, list, dict, set, type(None), torch.Tensor, torch.dtype
        return isinstance(value, plain) or self._is_own(kind) or kind.__name__.endswith("Namespace")


def _copied(values: dict[Place, Any]) -> dict[Place, Any]:
    memo: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        try:
            return copy.deepcopy(value, memo)
        except (TypeError, RuntimeError):
            return value

    return {place: copied(value) for place, value in values.items()}
