"""All the interpreters of one command."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from torchtrip.harness.problems import BadInput
from torchtrip.harness.workers.generator_client import GeneratorClient
from torchtrip.harness.workers.hurried import HurriedRunner
from torchtrip.harness.workers.installation import release
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types import paths


@dataclass(frozen=True)
class Setup:
    """All that is needed to start the same interpreters on another machine."""

    pythons: tuple[str, ...] = ()
    save_python: str | None = None
    limits: Limits = Limits(seconds=30, gigabytes=4)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Interpreters:
    def __init__(self, setup: Setup) -> None:
        self._started: dict[str | None, Interpreter] = {}
        self._lock = threading.Lock()
        try:
            saver = Runner(self._start(setup.save_python), setup.limits) if setup.save_python else None
            pythons = dict.fromkeys(setup.pythons or (None,))
            self.runners = [Runner(self._start(python), setup.limits, saver) for python in pythons]
            self._hurried = {runner: HurriedRunner(runner) for runner in self.runners}
        except BaseException:
            self.close()
            raise

    def _start(self, python: str | None) -> Interpreter:
        key = None if python and os.path.abspath(python) == sys.executable else python
        with self._lock:
            if key not in self._started:
                self._started[key] = Interpreter(key)
            return self._started[key]

    @functools.cached_property
    def generator(self) -> GeneratorClient:
        return GeneratorClient(self._start(None))

    def expand(self, names: Iterable[str]) -> dict[str, bool]:
        """The paths that `names` mean, or the default ones, and whether each was asked for by name."""
        installations = [runner.interpreter.installation for runner in self.runners]
        stages = [stage for installation in installations for stage in installation.stages]
        chosen = paths.expand(names or ("default",), stages)
        try:
            for path in chosen:
                paths.resolve(path, stages)
        except paths.PathError as error:
            raise BadInput(str(error)) from None
        if not self.runners[0].saver:
            return chosen
        crossing = {
            path: by_name for path, by_name in chosen.items() if self.runners[0].crosses_versions(path)
        }
        if misfits := [path for path in chosen if path not in crossing and (chosen[path] or not crossing)]:
            raise BadInput(f"--save-python is for paths that end in save or lite, and {misfits[0]} does not")
        return crossing

    def runner_for(self, path: str) -> Runner | str:
        """The runner with the newest torch that has the path, or else why none has it."""
        reason = ""
        for runner in sorted(self.runners, key=lambda r: release(r.interpreter.environment), reverse=True):
            if not (missing := runner.why_unavailable(path)):
                return runner
            reason = missing
        return reason

    def hurried(self, runner: Runner, path: str) -> Runner:
        """The runner with which a campaign fuzzes and reduces. It is `runner` where nothing can be saved."""
        if runner.saver or not runner.interpreter.installation.has_savings(path):
            return runner
        self._hurried[runner].warm_up(path)
        return self._hurried[runner]

    def close(self) -> None:
        for interpreter in list(self._started.values()):
            interpreter.close()

    def __enter__(self) -> Interpreters:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
