"""What a worker is about to run, kept in shared memory: a message would wake the controller each time."""

from __future__ import annotations

import json
import mmap
import os
import struct
import time

from torchtrip.oracles.types import records
from torchtrip.oracles.types.mismatch import Phase, Step
from torchtrip.oracles.types.result import Result

_PHASES = list(Phase)
# Whether any step has left eager, whether this one has, the length of the standing result, and then the
# step's phase, call, stage and start. That result follows, and at the end a line on the progress.
_RECORD = struct.Struct("??IBi200pd")
_PROGRESS = struct.Struct("200p")
_HEAD = struct.Struct("??I")
# Pages that are never written cost nothing.
_ROOM = 1 << 20


class Steps:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, size := _RECORD.size + _ROOM + _PROGRESS.size)
        self._memory = mmap.mmap(descriptor, size)

    def clear(self) -> None:
        _HEAD.pack_into(self._memory, 0, False, False, 0)
        self.announce("")

    def announce(self, step: Step | Result | str | None) -> None:
        """None stands for eager. A result is the verdict should the worker be lost before the next step."""
        if isinstance(step, str):
            _PROGRESS.pack_into(self._memory, -_PROGRESS.size, step.encode())
            return
        if not isinstance(step, Step):
            _HEAD.pack_into(self._memory, 0, self.left_eager, False, 0)
            if step and len(text := json.dumps(records.dump(step)).encode()) <= _ROOM:
                self._memory[_RECORD.size : _RECORD.size + len(text)] = text
                _HEAD.pack_into(self._memory, 0, True, False, len(text))
            return
        call = -1 if step.call is None else step.call
        _RECORD.pack_into(
            self._memory,
            0,
            True,
            True,
            0,
            _PHASES.index(step.phase),
            call,
            step.stage.encode(),
            time.monotonic(),
        )

    @property
    def last(self) -> Step | None:
        _, is_in_path, _, phase, call, stage, _ = _RECORD.unpack_from(self._memory)
        step = Step(stage.decode(errors="replace"), _PHASES[phase], None if call < 0 else call)
        return step if is_in_path else None

    @property
    def seconds_in_last(self) -> float:
        return float(time.monotonic() - _RECORD.unpack_from(self._memory)[-1])

    @property
    def progress(self) -> str:
        return str(_PROGRESS.unpack_from(self._memory, -_PROGRESS.size)[0].decode(errors="replace"))

    @property
    def standing(self) -> Result | None:
        *_, length = _HEAD.unpack_from(self._memory)
        text = self._memory[_RECORD.size : _RECORD.size + length]
        return records.load(Result, json.loads(text)) if text else None

    @property
    def left_eager(self) -> bool:
        return bool(self._memory[0])
