"""How much CPU time fuzzing takes to report each planted fault as new, beside the shipped corpus."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metering import Usage, measure

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.executor import Executor
from torchtrip.oracles.types.request import Input

FAULTS = Path(__file__).parent / "faults"
SHIPPED = Path(__file__).parents[1] / "corpus"
TORCHTRIP = (sys.executable, "-m", "torchtrip")


@dataclass(frozen=True)
class Detection:
    # From the start of the process to the minimized entry. None if there was none in time.
    cpu: float | None
    title: str = ""
    culprit: tuple[str, ...] = ()


def list_faults() -> dict[str, str]:
    sys.path.insert(0, str(FAULTS))
    from planted import FAULTS as faults

    return {name: path for name, (path, _) in faults.items()}


def list_properties() -> dict[str, str]:
    sys.path.insert(0, str(FAULTS))
    from planted import PROPERTIES

    return {name: path for name, (path, _) in PROPERTIES.items()}


def list_lookalikes() -> dict[str, Any]:
    sys.path.insert(0, str(FAULTS))
    from lookalikes import LOOKALIKES

    return dict(LOOKALIKES)


def list_maintained() -> dict[str, Any]:
    sys.path.insert(0, str(FAULTS))
    from maintained_faults import MAINTAINED

    return dict(MAINTAINED)


def _planting(fault: str) -> dict[str, str]:
    return {"PLANTED_FAULT": fault, "PYTHONPATH": str(FAULTS)}


def _shipped_corpus(folder: Path) -> Corpus:
    return Corpus(Path(shutil.copytree(SHIPPED, folder / "corpus", ignore=shutil.ignore_patterns(".*"))))


def _shows_the_fault(corpus: Corpus, entry: Entry, healthy: Executor) -> bool:
    """torch has real bugs too. An entry shows the fault only if its failure is gone on a torch without it."""
    if entry.flaky or not entry.minimized:
        return False
    result = healthy.blame(Input(corpus.source(entry)), entry.path)
    return result.compared and not (result.kind and Symptom.of(result).effect == entry.symptom.effect)


def is_kept_by_add(fault: str, path: str, case: str, healthy: Executor, folder: Path) -> bool:
    corpus = _shipped_corpus(folder)
    shipped = set(corpus.entries)
    (folder / "case.py").write_text(case)
    measure(
        [*TORCHTRIP, "corpus", "add", "case.py", "--path", path, "--jobs", 1],
        folder,
        variables=_planting(fault),
    )
    corpus.refresh()
    return any(
        _shows_the_fault(corpus, corpus.entries[name], healthy) for name in corpus.entries.keys() - shipped
    )


def detect(
    fault: str,
    path: str,
    healthy: Executor,
    folder: Path,
    limit: float,
    aim: Sequence[str] = (),
    seed: int = 1,
) -> Detection:
    """The campaign is stopped once it has the entry. It must then report that as new, and exit 1."""
    corpus = _shipped_corpus(folder)
    tried = set(corpus.entries)
    found: dict[str, Detection] = {}

    def is_over(usage: Usage) -> bool:
        corpus.refresh()
        for entry in [entry for entry in corpus.entries.values() if entry.id not in tried]:
            tried.add(entry.id)
            if usage.cpu <= limit and _shows_the_fault(corpus, entry, healthy):
                found[entry.id] = Detection(usage.cpu, entry.title, entry.key.culprit)
        return bool(found) or usage.cpu > limit

    # A hang uses no CPU, so the clock ends its search.
    budget = ("--seed", seed, "--jobs", 1, "--time", 4 * limit, "--json", "run.json")
    command = [*TORCHTRIP, "fuzz", "--paths", path, *aim, *budget]
    usage = measure(command, folder, until=is_over, variables=_planting(fault))
    if usage.exit_status == 2:
        raise SystemExit((folder / "log").read_text())
    findings = json.loads((folder / "run.json").read_text())["findings"] if usage.exit_status == 1 else []
    reported = (f["id"] for f in findings if f["status"] == "new" and f["fails_run"])
    return next((found[name] for name in reported if name in found), Detection(None))
