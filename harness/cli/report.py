"""`torchtrip report`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from torchtrip.harness.cli import terminal
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reports import outputs, overview
from torchtrip.harness.reports.bundle import RUN, write_bundle
from torchtrip.harness.reports.joining import join
from torchtrip.harness.reports.run_format import FORMAT, Run
from torchtrip.oracles.types import records


def report(runs: tuple[Path, ...], reports: Path) -> int:
    given = [place / RUN if place.is_dir() else place for place in runs or (reports,)]
    # One run is written back as it is, and a joined run would replace its part.
    if len(given) > 1:
        outputs.require([(reports / RUN, outputs.JSON)], given)
    run = join(list(map(_read, given)))
    terminal.say(f"{overview.headline(run)}. Report: {write_bundle(run, reports)}")
    return 0


def _read(file: Path) -> dict[str, Any]:
    try:
        run = json.loads(file.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"{file} is not JSON: {error}") from None
    if isinstance(run, dict) and isinstance(run.get("format"), int) and run["format"] > FORMAT:
        raise BadInput(f"{file} has format {run['format']}, and this torchtrip reads up to {FORMAT}")
    try:
        return records.dump(records.load(Run, run))
    except records.Invalid as error:
        raise BadInput(
            f"{file} was not written by `torchtrip nightly` or `torchtrip fuzz --json`: {error}"
        ) from None
