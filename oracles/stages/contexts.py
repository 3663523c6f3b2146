"""What the stages' `watch` and `settings` are made of."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase


def on_conversion_error(
    look: Callable[[Exception, Capture], None],
) -> Callable[[Capture, Phase], AbstractContextManager[None]]:
    """A `watch` that shows each error of converting to `look`, which may raise a refusal in its place."""

    @contextlib.contextmanager
    def watch(capture: Capture, phase: Phase) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if phase is Phase.CONVERT:
                look(error, capture)
            raise

    return watch


@contextlib.contextmanager
def restoring(*settings: tuple[Callable[[], Any], Callable[[Any], object]]) -> Iterator[None]:
    """Each setting is a function that reads it and one that writes it."""
    before = [read() for read, _ in settings]
    try:
        yield
    finally:
        for (read, write), value in zip(settings, before, strict=True):
            if read() != value:
                write(value)
