"""All that crosses the executor: a request goes in, and an outcome comes back."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import GateOptions

# As a result's `rule`, on its way from a worker: the run has paused.
PAUSED = "paused"


@dataclass(frozen=True)
class Input:
    """A case as source, and how to load it."""

    source: str
    # The absolute path that it was read from, whose neighbours it may import.
    origin: str | None = None
    # The working folder that it expects. None is the worker's scratch folder.
    folder: str | None = None
    # For a user's model that `check` judges. Other cases get only their own calls.
    gate: GateOptions | None = None


@dataclass(frozen=True)
class Request:
    input: Input
    path: Path
    # None is the executor's own time limit.
    seconds: float | None = None
    # Run it in a new process.
    fresh: bool = False
    # Run it in a worker that has the speed patches.
    patched: bool = False
    # It may stop where it needs a compiler, so that others can share that run. The same request resumes it.
    may_pause: bool = False
    # Fill `Outcome.reached` with the backend's tables, and with the lines of its Python too.
    coverage: bool = False
    lines: bool = False
    # A saved model to compare with eager. The path then only chooses the worker.
    file: str | None = None
    # What the path's last stage saved on another build. This build only loads and runs it.
    saved: str | None = None


@dataclass(frozen=True)
class Outcome:
    result: Result
    # The signal of a run that was compared. A zero is an entry of a table that it did not use.
    reached: dict[str, int] = field(default_factory=dict)
    # The last other cases that the same process had run.
    history: tuple[str, ...] = ()
