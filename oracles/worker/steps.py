"""What a worker is about to run, kept in shared memory: a message would wake the controller each time."""

from __future__ import annotations

import mmap
import os
import struct

from torchtrip.oracles.types.mismatch import Phase, Step

_PHASES = list(Phase)
# Whether any step has left eager, whether this one has, and then its phase, call and stage.
_RECORD = struct.Struct("??Bi200p")


class Steps:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _RECORD.size)
        self._memory = mmap.mmap(descriptor, _RECORD.size)

    def clear(self) -> None:
        self._memory[:2] = b"\0\0"

    def announce(self, step: Step | None) -> None:
        """None stands for eager."""
        if step is None:
            self._memory[1] = False
            return
        call = -1 if step.call is None else step.call
        _RECORD.pack_into(self._memory, 0, True, True, _PHASES.index(step.phase), call, step.stage.encode())

    @property
    def last(self) -> Step | None:
        _, is_in_path, phase, call, stage = _RECORD.unpack_from(self._memory)
        step = Step(stage.decode(errors="replace"), _PHASES[phase], None if call < 0 else call)
        return step if is_in_path else None

    @property
    def left_eager(self) -> bool:
        return bool(self._memory[0])
