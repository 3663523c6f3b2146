"""How much CPU time default fuzzing takes to find each planted fault on its own path."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from metering import Usage, measure

from torchtrip.harness.case_file import CaseFile
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.result import Result

FAULTS = Path(__file__).parent / "faults"


@dataclass(frozen=True)
class Detection:
    fault: str
    path: str
    # From the start of the process to the minimized entry. None if there was none in time.
    cpu: float | None
    title: str = ""


def list_faults() -> dict[str, str]:
    sys.path.insert(0, str(FAULTS))
    from planted import FAULTS as faults

    return {name: path for name, (path, _) in faults.items()}


def _is_gone(entry: Entry, result: Result) -> bool:
    return result.compared and not (result.kind and Symptom.of(result).look == entry.symptom.look)


def detect(fault: str, path: str, healthy: Runner, folder: Path, seed: int, limit: float) -> Detection:
    """torch has real bugs too. An entry shows the fault only if its failure is gone on a torch without it."""
    corpus, tried = Corpus(folder / "corpus"), set[str]()
    found: list[Detection] = []

    def is_over(usage: Usage) -> bool:
        corpus.refresh()
        for entry in [entry for entry in corpus.entries.values() if entry.id not in tried]:
            tried.add(entry.id)
            if not entry.flaky and _is_gone(entry, healthy.blame(CaseFile(corpus.source(entry)), entry.path)):
                found.append(Detection(fault, path, usage.cpu, entry.title))
        return bool(found) or usage.cpu > limit

    # A hang uses no CPU, so the clock ends its search.
    command = [
        sys.executable,
        "-m",
        "torchtrip",
        "fuzz",
        "--paths",
        path,
        "--seed",
        seed,
        "--jobs",
        1,
        "--time",
        4 * limit,
    ]
    measure(command, folder, until=is_over, variables={"PLANTED_FAULT": fault, "PYTHONPATH": str(FAULTS)})
    return found[0] if found and (found[0].cpu or 0) <= limit else Detection(fault, path, None)
