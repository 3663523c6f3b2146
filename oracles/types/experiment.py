"""How a stage finds which of its parts is at fault: it switches some off, and runs the case again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

Context = AbstractContextManager[Any]
# A stage yields this last, to have it replaced by the ATen operator that fails alone, if one does.
OPERATOR = "<operator>"


class Experiment(Protocol):
    def __call__(
        self, context: Context | None = None, /, *, stage: dict[str, Any] | None = None, **options: Any
    ) -> bool | None:
        """Whether the case still fails in the same way: False if it passes, and None if it does neither.

        It runs inside `context`, with these options given to the stage and these of its fields replaced.
        """


def needed(
    fails: Experiment, without: Callable[[Collection[str]], Context], names: Sequence[str]
) -> list[str] | None:
    """The part without which the case passes, or [] if it takes several. None if it fails with none."""

    def passes_without(some: Sequence[str]) -> bool:
        return bool(some) and fails(without(some)) is False

    if not passes_without(names):
        return None
    while len(names) > 1:
        halves = names[: len(names) // 2], names[len(names) // 2 :]
        if not (names := next(filter(passes_without, halves), [])):
            break
    return list(names)
