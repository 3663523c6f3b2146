"""Writes a run in every form."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from torchtrip.harness.files import explaining, write_output
from torchtrip.harness.reports.junit import junit
from torchtrip.harness.reports.markdown import markdown
from torchtrip.harness.reports.outputs import HIT_HEADING
from torchtrip.harness.reports.page import page
from torchtrip.harness.reports.text import one_line

RUN = "run.json"


def write_bundle(run: dict[str, Any], folder: Path) -> Path:
    """Returns the page. The JSON goes first, since the rest can be made from it again."""
    write_output(folder / RUN, json.dumps(run, indent=1) + "\n")
    for name, render in (("junit.xml", junit), ("summary.md", markdown), ("index.html", page)):
        write_output(folder / name, render(run))
    _write_hits(run, folder / "hits")
    return folder / "index.html"


def _write_hits(run: dict[str, Any], folder: Path) -> None:
    """Some cases that were counted under each entry, in place of an earlier run's."""
    with explaining(f"write {folder}"):
        for stale in folder.glob("*/hit-*.py"):
            stale.unlink()
            with contextlib.suppress(OSError):
                stale.parent.rmdir()
    for finding in run["findings"]:
        name = re.sub(r"^\.|[^\w.-]", "_", finding["id"])
        for number, example in enumerate(finding["examples"], 1):
            heading = f"{HIT_HEADING}{one_line(example['path'])}.\n"
            write_output(folder / name / f"hit-{number}.py", heading + example["code"])
