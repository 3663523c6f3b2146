"""What a worker is about to run, kept in shared memory: a message would wake the controller each time."""

from __future__ import annotations

import mmap
import os

EAGER = "eager"
_SIZE = 256


class Steps:
    """The first byte says whether any step has left eager. The name of the last step follows it."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _SIZE)
        self._memory = mmap.mmap(descriptor, _SIZE)

    def clear(self) -> None:
        self._memory[:2] = b"\0\0"

    def announce(self, step: str) -> None:
        name = step.encode()[: _SIZE - 2] + b"\0"
        self._memory[1 : 1 + len(name)] = name
        self._memory[0] |= step != EAGER

    @property
    def last(self) -> str:
        return self._memory[1:].partition(b"\0")[0].decode(errors="replace") or EAGER

    @property
    def left_eager(self) -> bool:
        return bool(self._memory[0])
