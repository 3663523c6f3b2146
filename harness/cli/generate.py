"""`torchtrip generate` and `torchtrip features`."""

from __future__ import annotations

import secrets
import textwrap
from pathlib import Path
from typing import Any

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness import files
from torchtrip.harness.cli import terminal
from torchtrip.harness.problems import Problem
from torchtrip.harness.reports import outputs
from torchtrip.harness.reports.text import count
from torchtrip.harness.workers.generator_client import FIRST_RUN_NOTE, GeneratorFailure
from torchtrip.harness.workers.interpreters import Interpreters, Setup

# Eager dies on about one case in a thousand. This many in a row means that something else is wrong.
_FAILURES_IN_A_ROW = 20


def generate(cases: int, out: Path, seed: int | None, paths: tuple[str, ...], **asked: Any) -> int:
    seed = secrets.randbelow(2**32) if seed is None else seed
    targets = [out / f"case_{number:05}.py" for number in range(cases)]
    outputs.require((file, outputs.GENERATED) for file in (targets[0], *filter(Path.exists, targets)))
    with Interpreters(Setup()) as interpreters, terminal.Progress() as progress:
        generator_options = GeneratorOptions(
            paths=tuple(interpreters.expand(paths)) if paths else (), **asked
        )
        _say_if_first_run(interpreters)
        interpreters.generator.validate(generator_options)
        written = failures = index = 0
        while written < cases:
            try:
                source = interpreters.generator.write(seed, index, generator_options).source
            except GeneratorFailure as error:
                if (failures := failures + 1) >= _FAILURES_IN_A_ROW:
                    raise Problem(f"the generator keeps failing: {error}") from None
            else:
                files.write_output(targets[written], f"{source}\n\n{outputs.GENERATED_MARK}")
                written, failures = written + 1, 0
            index += 1
            progress.update(f"wrote {written} of {cases}")
    terminal.say(f"Wrote {count(cases, 'case')} to {out}, with seed {seed}.")
    return 0


def _say_if_first_run(interpreters: Interpreters) -> None:
    if interpreters.generator.is_first_run():
        terminal.warn(FIRST_RUN_NOTE)


def features(json_file: Path | None) -> int:
    with Interpreters(Setup()) as interpreters:
        _say_if_first_run(interpreters)
        choices = interpreters.generator.choices()
    terminal.table(("feature", "what it writes"), choices["features"].items())
    for group in ("operators", "layers"):
        terminal.say(f"\n{len(choices[group])} {group}:", "bold")
        terminal.say(textwrap.fill(" ".join(choices[group]), 100))
    terminal.write_json(json_file, choices)
    return 0
