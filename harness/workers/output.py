"""The end of what a worker writes to its standard error. It stays in memory: the disk may be full."""

from __future__ import annotations

import os
import threading

_KEPT = 16_000
# A process that the worker started may hold the pipe open after the worker has died.
_LAST_WORDS_SECONDS = 0.5


class Output:
    def __init__(self) -> None:
        """The caller hands `descriptor` to the worker, and then closes it."""
        reading, self.descriptor = os.pipe()
        self._tail = b""
        self._reader = threading.Thread(target=self._drain, args=(reading,), daemon=True)
        self._reader.start()

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                self._tail = (self._tail + data)[-_KEPT:]

    def clear(self) -> None:
        self._tail = b""

    def last_words(self) -> str:
        """Once the worker has ended."""
        self._reader.join(_LAST_WORDS_SECONDS)
        return self._tail.decode(errors="replace")
