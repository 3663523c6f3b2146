"""`torchtrip minimize`."""

from __future__ import annotations

import concurrent.futures
import itertools
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchtrip.harness import files, privacy, reducer
from torchtrip.harness.case_file import read_case, split_main_block
from torchtrip.harness.check.checking import Checked
from torchtrip.harness.check.locating import failure_in, failure_in_script, narrowed, with_tolerances
from torchtrip.harness.check.scripts import read_script
from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import path_of_entry, setup_from
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.reports import outputs
from torchtrip.harness.reports.text import clock, count
from torchtrip.harness.triage.minimizing import Minimizer, recorder
from torchtrip.harness.triage.reproducing import reproducer
from torchtrip.harness.triage.triage import MINIMIZE, Triage
from torchtrip.harness.triage.user_test import UserTest
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.script import WRAPPED
from torchtrip.oracles.types.settings import Settings

# After Ctrl-C or the budget's end, the candidate under way and the reproducer get this long.
_GRACE_SECONDS = 5.0


class _Session:
    """Keeps the output file at the best case so far, so that any end leaves a result."""

    def __init__(self, output: Path, seconds: float, interrupted: threading.Event) -> None:
        self.output, self._interrupted = output, interrupted
        self._started, self._seconds = time.monotonic(), seconds
        self._deadline = float("inf")
        # A script's size: the operators of its case, and its own lines.
        self.given_size: str | None = None
        self.best: str | None = None
        self.step = "looking for the failure"
        self.finished = False
        # While it is set, the best case may hold values that the file read from outside.
        self.is_private = False
        self.checked: Checked | None = None

    def begin(self, source: str) -> None:
        self._deadline = time.monotonic() + self._seconds
        self.is_private = privacy.is_private(source)
        self.keep(source, "starting")

    def should_stop(self) -> bool:
        return self._interrupted.is_set() or time.monotonic() > self._deadline

    def keep(self, source: str, step: str) -> None:
        text = _as_utf8(source).replace(f"\n{outputs.MINIMIZED_MARK}", "\n").rstrip()
        text = privacy.marked(text) if self.is_private else text
        files.write_output(self.output, f"{text}\n\n{outputs.MINIMIZED_MARK}")
        self.best, self.step = source, f"{_size(source)}, after {step.replace('_', ' ')}"

    def watch(self, work: Callable[[], None]) -> None:
        threads = concurrent.futures.ThreadPoolExecutor(1)
        future, give_up = threads.submit(work), float("inf")
        threads.shutdown(wait=False)
        with terminal.Progress() as progress:
            while not concurrent.futures.wait([future], 0.2).done:
                progress.update(f"[{clock(time.monotonic() - self._started)}] {self.step}")
                if self.should_stop():
                    give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
                if time.monotonic() > give_up:
                    return
        future.result()


def minimize(
    name: str,
    path: str | None,
    settings: Settings,
    minimized_file: Path | None,
    test: str | None,
    seconds: float,
    jobs: int | None,
    max_file_size: float,
    json_file: Path | None,
    **workers: Any,
) -> int:
    if test and (path or settings.has_tolerance):
        raise BadInput(
            "--test replaces torchtrip's own judgement, so it cannot go with --path or a tolerance"
        )
    case, jobs = read_case(name, max_file_size), jobs or usable_cores()
    reducer.require_shallow(name, case.source)
    output = minimized_file or _free_name(name)
    outputs.require([(output, outputs.MINIMIZED)])
    with terminal.catching_interrupts() as interrupted, Interpreters(setup_from(**workers)) as interpreters:
        session = _Session(output, seconds, interrupted)
        if test:
            session.watch(lambda: _by_test(interpreters, session, case, test, jobs))
        else:
            session.watch(
                lambda: _by_path(
                    interpreters, session, name, case, path or path_of_entry(case), settings, jobs
                )
            )
        if session.best is None:
            raise Problem("interrupted before the failure was found, so nothing was written")
        environment = interpreters.executors[0].build.environment
    if session.checked:
        result = session.checked.result
        terminal.say(f"{result.blamed}: {result.kind}: {result.detail}")
    stopped = "" if session.finished else " It was stopped early: minimize the result to go on."
    terminal.say(
        f"Wrote {output}: {_size(session.best)}, from {session.given_size or _size(case.source)}.{stopped}"
    )
    results = [session.checked.to_json()] if session.checked else []
    facts = {
        "environment": environment,
        "output": str(output),
        "finished": session.finished,
        "results": results,
    }
    terminal.write_json(json_file, facts)
    return 0


def _by_path(
    interpreters: Interpreters,
    session: _Session,
    name: str,
    case: Input,
    path: str | None,
    settings: Settings,
    jobs: int,
) -> None:
    if script := read_script(interpreters, name, case):
        executor, failure = failure_in_script(interpreters, script, path, jobs, terminal.say, settings)
        session.given_size = _size(failure.case.source, len(case.source.rstrip().split("\n")))
    else:
        case = with_tolerances(case, settings)
        executor, failure = failure_in(interpreters, name, case, path, jobs)
    torch = executor.build.environment["torch"]
    session.checked = Checked(str(session.output), torch, failure.result)
    session.begin(failure.case.source)
    session.step = "looking for the first wrong layer"
    if narrow := narrowed(executor, failure, session.should_stop, whole=WRAPPED if script else None):
        failure, module = narrow
        session.keep(failure.case.source, f"starting from the layer {module}")
        terminal.say(f"Starting from the first wrong layer, {module}.")
    minimizer = Minimizer(executor, jobs=jobs, should_stop=session.should_stop, on_improvement=session.keep)
    triage = Triage(failure, minimizer, users_source=script.whole_source if script else case.source)
    triage.run(MINIMIZE)
    failure = triage.failure
    session.is_private = privacy.is_marked(failure.case.source)
    session.checked = Checked(str(session.output), torch, failure.result)
    session.keep(failure.case.source, "reducing")
    session.keep(reproducer(executor, failure), "writing the reproducer")
    session.finished = minimizer.finished


def _by_test(interpreters: Interpreters, session: _Session, case: Input, command: str, jobs: int) -> None:
    executor = interpreters.executors[0]
    body, main_block = split_main_block(_as_utf8(case.source))
    test = UserTest(
        command, Path(case.origin or "case.py"), main_block, executor.limits.seconds, session.should_stop
    )
    if (status := test.exit_status(body)) != 0:
        ended = "does not end within --timeout" if status is None else f"exits {status}"
        raise BadInput(f"the --test command must exit 0 on the file as it is, and it {ended}")
    session.begin(test.complete(body))
    session.finished = reducer.reduce(
        body,
        test,
        recorder(executor, case, "script"),
        jobs=jobs,
        should_stop=session.should_stop,
        on_improvement=lambda source, step: session.keep(test.complete(source), step),
    ).finished


def _as_utf8(source: str) -> str:
    """The output is UTF-8, whatever the input's coding line said."""
    return re.sub(r"\A((?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+", r"\1utf-8", source)


def _free_name(name: str) -> Path:
    stem = name.removesuffix(".py").replace(":", ".")
    candidates = (Path(f"{stem}.min{number if number > 1 else ''}.py") for number in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def _size(source: str, lines: int | None = None) -> str:
    size = reducer.size(source)
    return f"{count(size.operators, 'operator')} in {count(lines or size.lines, 'line')}"
