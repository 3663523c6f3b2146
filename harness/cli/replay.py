"""`torchtrip replay`."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchtrip.harness.cli import terminal
from torchtrip.harness.cli.setup import require_whole, setup_from, warn_about
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.triage import replaying
from torchtrip.harness.triage.replaying import Outcome, Replayed
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.interpreters import Interpreters, usable_cores
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.verdicts import Rank, Verdict

# Makes torch, oneDNN and MKL use the instructions that every x86-64 CPU has.
_BASELINE_CPU = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}


def replay(
    corpus_folder: Path,
    paths: tuple[str, ...],
    record: bool,
    fail_on: Rank,
    jobs: int | None,
    json_file: Path | None,
    **workers: Any,
) -> int:
    corpus, setup = Corpus.existing(corpus_folder), setup_from(**workers)
    if record and (setup.save_python or setup.baseline):
        raise BadInput(
            "--record writes down what one torch does, so it goes with no --save-python or --baseline"
        )
    warn_about(corpus)
    jobs = jobs or usable_cores()
    with Interpreters(setup) as interpreters, terminal.Progress() as progress:
        builds = [executor.build for executor in interpreters.executors]
        environments = [build.described for build in builds]
        if record and any(build.has_twin for build in builds):
            raise BadInput("--record writes down what a release does, and --python gives two builds of one")
        entries = _chosen(interpreters, corpus, paths)
        replays = _in_parallel(
            [(r, entry) for entry in entries for r in interpreters.executors], corpus, jobs, progress
        )
        if record:
            for replayed in replays:
                replaying.record(corpus, replayed)
            _record_instruction_sets(interpreters, corpus, replays, jobs, progress)
    _print(replays, builds)
    results = [replayed.to_json(corpus) for replayed in replays]
    facts = {"environment": environments[0], "environments": environments, "damaged": corpus.damaged}
    terminal.write_json(json_file, {**facts, "results": results})
    if any(r.is_bad and (r.result.rank or r.entry.rank).reaches(fail_on) for r in replays):
        return 1
    require_whole(corpus)
    if all(replayed.outcome is Outcome.SKIPPED for replayed in replays):
        why = "every entry was skipped" if replays else f"{corpus_folder} has no entry to replay"
        raise Problem(f"nothing was compared: {why}")
    return 0


def _chosen(interpreters: Interpreters, corpus: Corpus, names: tuple[str, ...]) -> list[Entry]:
    entries = [entry for _, entry in sorted(corpus.entries.items())]
    if not names:
        return entries
    asked = interpreters.expand(names)
    for path in (path for path, by_name in asked.items() if by_name):
        # This raises if no build has it.
        interpreters.executor_for(path)
    everything = Build({}, tuple(interpreters.stages))
    stages = [everything.blamable(path) for path in asked]
    return [entry for entry in entries if any(s.issuperset(paths.Path(entry.path).names) for s in stages)]


def _in_parallel(
    work: Sequence[tuple[Executor, Entry]], corpus: Corpus, jobs: int, progress: terminal.Progress
) -> list[Replayed]:
    threads = concurrent.futures.ThreadPoolExecutor(jobs)
    try:
        futures = [
            threads.submit(replaying.replay, executor, entry, corpus.source(entry))
            for executor, entry in work
        ]
        while waiting := concurrent.futures.wait(futures, 0.2).not_done:
            progress.update(f"replayed {len(futures) - len(waiting)} of {len(futures)}")
        return [future.result() for future in futures]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _record_instruction_sets(
    interpreters: Interpreters,
    corpus: Corpus,
    replays: list[Replayed],
    jobs: int,
    progress: terminal.Progress,
) -> None:
    """An entry that passes with the baseline instructions depends on this CPU's."""
    done: set[str] = set()
    for executor in interpreters.executors:
        environment = executor.build.environment
        failing = [r.entry for r in replays if r.build == executor.build and r.outcome is Outcome.KNOWN]
        entries = [
            entry for entry in failing if entry.id not in done and not (entry.flaky or entry.needs_cpu)
        ]
        if not entries:
            continue
        done.update(entry.id for entry in entries)
        with contextlib.closing(Interpreter(executor.build.python, _BASELINE_CPU)) as interpreter:
            baseline = WorkerExecutor(interpreter, executor.limits)
            again = _in_parallel([(baseline, entry) for entry in entries], corpus, jobs, progress)
        for replayed in again:
            if replayed.outcome is not Outcome.KNOWN and replayed.result.verdict is not Verdict.UNAVAILABLE:
                with corpus.writing():
                    if entry := corpus.reread(replayed.entry.id):
                        corpus.update(dataclasses.replace(entry, needs_cpu=environment["cpu"]))


def _print(replays: list[Replayed], builds: list[Build]) -> None:
    if len(builds) == 1:
        terminal.table(("entry", "status", "detail"), ((r.entry.id, r.outcome, r.reason) for r in replays))
    else:
        rows = [replays[start : start + len(builds)] for start in range(0, len(replays), len(builds))]
        terminal.table(
            ("entry", *(f"torch {build.name}" for build in builds)),
            ((row[0].entry.id, *map(_cell, row)) for row in rows),
        )
        for replayed in replays:
            if replayed.is_bad:
                terminal.say(f"{replayed.entry.id}: {replayed.reason}", "red")
    outcomes = Counter(replayed.outcome for replayed in replays)
    terminal.say(", ".join(f"{outcomes[outcome]} {outcome}" for outcome in Outcome if outcomes[outcome]))


def _cell(replayed: Replayed) -> str:
    if replayed.outcome is Outcome.SKIPPED:
        return f"skipped ({replayed.result.verdict})"
    return "fails" if replayed.outcome is Outcome.KNOWN else str(replayed.outcome)
