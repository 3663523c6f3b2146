"""`torchtrip generate` and `torchtrip features`."""

from __future__ import annotations

import secrets
import textwrap
from pathlib import Path
from typing import Any

from torchtrip.generators import cache
from torchtrip.generators.aim import Aim
from torchtrip.harness.cli import terminal
from torchtrip.harness.corpus import files
from torchtrip.harness.problems import Problem
from torchtrip.harness.reports.text import count
from torchtrip.harness.workers.fleet import Fleet, Setup
from torchtrip.harness.workers.writer import FIRST_RUN_NOTE, Unwritten

# Eager dies on about one case in a thousand. This many in a row means that something else is wrong.
_FAILURES_IN_A_ROW = 20


def generate(cases: int, out: Path, seed: int | None, paths: tuple[str, ...], **aimed: Any) -> int:
    seed = secrets.randbelow(2**32) if seed is None else seed
    terminal.require_writable(out / "case.py")
    with Fleet(Setup()) as fleet, terminal.Progress() as progress:
        aim = Aim(paths=tuple(fleet.expand(paths)) if paths else (), **aimed)
        _say_if_first_run()
        fleet.writer.validate(aim)
        written = failures = index = 0
        while written < cases:
            try:
                source = fleet.writer.write(seed, index, aim).source
            except Unwritten as error:
                if (failures := failures + 1) >= _FAILURES_IN_A_ROW:
                    raise Problem(f"the generator keeps failing: {error}") from None
            else:
                files.write_output(out / f"case_{written:05}.py", source)
                written, failures = written + 1, 0
            index += 1
            progress.update(f"wrote {written} of {cases}")
    terminal.say(f"Wrote {count(cases, 'case')} to {out}, with seed {seed}.")
    return 0


def _say_if_first_run() -> None:
    if not cache.is_filled():
        terminal.warn(FIRST_RUN_NOTE)


def features(json_file: Path | None) -> int:
    terminal.require_writable(json_file)
    with Fleet(Setup()) as fleet:
        _say_if_first_run()
        choices = fleet.writer.choices()
    terminal.table(("feature", "what it writes"), choices["features"].items())
    for group in ("operators", "layers"):
        terminal.say(f"\n{len(choices[group])} {group}:", "bold")
        terminal.say(textwrap.fill(" ".join(choices[group]), 100))
    terminal.write_json(json_file, choices)
    return 0
