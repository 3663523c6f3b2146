"""Writes a run in every form."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from torchtrip.harness.files import write_output
from torchtrip.harness.reports.junit import junit
from torchtrip.harness.reports.markdown import markdown
from torchtrip.harness.reports.page import page

RUN = "run.json"


def write_bundle(run: dict[str, Any], folder: Path) -> Path:
    """Returns the page. The JSON goes first, since the rest can be made from it again."""
    write_output(folder / RUN, json.dumps(run, indent=1) + "\n")
    for name, render in (("junit.xml", junit), ("summary.md", markdown), ("index.html", page)):
        write_output(folder / name, render(run))
    return folder / "index.html"
