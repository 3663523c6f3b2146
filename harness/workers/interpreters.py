"""All the interpreters of one command."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers.baseline import AgainstBaseline
from torchtrip.harness.workers.cross_version import CrossVersion
from torchtrip.harness.workers.executor import Executor, Patched
from torchtrip.harness.workers.generator_client import GeneratorClient
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import StageInfo


@dataclass(frozen=True)
class Setup:
    """All that is needed to start the same interpreters on another machine."""

    pythons: tuple[str, ...] = ()
    save_python: str | None = None
    limits: Limits = Limits(seconds=30, gigabytes=4)
    baseline: str | None = None


class Unavailable(Problem):
    def __init__(self, path: str, reason: str) -> None:
        # Both are in `args`, so that it can be pickled on its way back from a cluster.
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"the path {self.path} is unavailable: {self.reason}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Interpreters:
    def __init__(self, setup: Setup) -> None:
        """Starts them all, and returns while they import torch."""
        self._setup = setup
        self._started: dict[str | None, Interpreter] = {}
        self._patched: dict[Executor, Patched] = {}
        self._lock = threading.Lock()
        # By their places, the changed files, whose lines are measured on every path.
        self.watched: dict[str, str] = {}
        try:
            self._old = self._start(setup.baseline) if setup.baseline else None
            self._saving = self._start(setup.save_python) if setup.save_python else None
            self._running = list(dict.fromkeys(map(self._start, setup.pythons or (None,))))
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
        return GeneratorClient([*self._running, *filter(None, [self._saving])], self._writer)

    def _writer(self, paths: Sequence[str]) -> Interpreter:
        """The oldest that runs one of the paths, since a newer torch takes nearly all that it writes."""
        runners = [self._saving] if self._saving else []
        for path in paths if len(self._running) > 1 else ():
            with contextlib.suppress(Unavailable):
                runners.append(self._running[self.executors.index(self.executor_for(path))])
        runners += self._running if len(self._running) == 1 or not runners else []
        return min(runners, key=lambda interpreter: interpreter.build.release)

    @functools.cached_property
    def _workers(self) -> dict[Interpreter, WorkerExecutor]:
        every = dict.fromkeys(filter(None, (*self._running, self._old)))
        versions = Counter(each.build.environment["torch"] for each in every)
        made = {each: WorkerExecutor(each, self._setup.limits) for each in every}
        for executor in made.values():
            if versions[executor.build.environment["torch"]] > 1:
                executor.build = dataclasses.replace(executor.build, has_twin=True)
        return made

    @property
    def baseline(self) -> WorkerExecutor | None:
        return self._workers[self._old] if self._old else None

    @functools.cached_property
    def executors(self) -> list[Executor]:
        """One for each build, in the order of `--python`."""
        executors = [self._workers[interpreter] for interpreter in self._running]
        if self.baseline in executors:
            raise BadInput("--baseline is the build under test itself. Give that one with --python.")
        if self.baseline:
            return [AgainstBaseline(new, self.baseline) for new in executors]
        if self._saving is None:
            return list(executors)
        saving = WorkerExecutor(self._saving, self._setup.limits)
        return [CrossVersion(loading, saving) for loading in executors]

    @property
    def stages(self) -> list[StageInfo]:
        return [stage for executor in self.executors for stage in executor.build.stages]

    def expand(self, names: Iterable[str]) -> dict[str, bool]:
        """The paths that `names` mean, or the default ones, and whether each was asked for by name."""
        chosen = paths.expand(names or ("default",), self.stages)
        try:
            for path in chosen:
                paths.resolve(path, self.stages)
        except paths.PathError as error:
            raise BadInput(str(error)) from None
        if not self._setup.save_python:
            return chosen
        crossing = {path: by_name for path, by_name in chosen.items() if self.executors[0].saver(path)}
        if misfits := [path for path in chosen if path not in crossing and (chosen[path] or not crossing)]:
            raise BadInput(f"--save-python is for paths that end in save or lite, and {misfits[0]} does not")
        return crossing

    def executor_for(self, path: str) -> Executor:
        """That of the newest torch that has the path. Raises Unavailable."""
        for executor in sorted(self.executors, key=lambda executor: executor.build.release, reverse=True):
            if not (reason := executor.why_unavailable(path)):
                return executor
        raise Unavailable(path, str(reason))

    def fastest_for(self, path: str, probes: bool = False) -> Executor:
        """The executor with which a campaign fuzzes and reduces: patched, if the path has speed patches."""
        executor = self.executor_for(path)
        own = executor.new if isinstance(executor, AgainstBaseline) else executor
        if not (isinstance(own, WorkerExecutor) and (probes or own.build.has_speed_patches(path))):
            return executor
        own.interpreter.warm_up(path, probes, self.watched)
        if executor.build.is_slow(path):
            own.interpreter.trim_cache()
        return self._patched.setdefault(executor, Patched(executor))

    @contextlib.contextmanager
    def another(self, variables: dict[str, str]) -> Iterator[Executor]:
        """The first build against the baseline, started anew with these in its environment."""
        assert self.baseline
        with contextlib.closing(Interpreter(self._running[0].python, variables)) as interpreter:
            # So that `close` ends it too.
            self._started[f"{interpreter.python} {variables}"] = interpreter
            yield AgainstBaseline(WorkerExecutor(interpreter, self._setup.limits), self.baseline)

    def close(self) -> None:
        for interpreter in list(self._started.values()):
            interpreter.close()

    def __enter__(self) -> Interpreters:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
