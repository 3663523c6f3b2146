"""What a person would write: convert each case in a folder once, make its first call, and nothing else."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import warnings
from pathlib import Path

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.conversion import Conversion, code_of
from torchtrip.oracles.stages import registry, source


def cpu() -> float:
    return sum(os.times()[:4])


def seconds(text: str, path: str) -> float:
    """The lines are those that a reproducer shows. Writing them is not timed."""
    with load_case(text) as case, torch.set_grad_enabled(not case.no_grad):
        conversion = Conversion(Reference(case), path, registry.resolve(path))
        capture = conversion.start()
        started = cpu()
        with contextlib.suppress(Exception), conversion.settings():
            code = source.lines(*code_of(capture))
            started = cpu()
            torch.compiler.reset()
            capture.run(code)(*capture.names["args"], **capture.names["kwargs"])
        return cpu() - started


def main(path: str, folder: Path) -> None:
    """It prints as it goes, and skips what it has done, so that it can be started again after a crash."""
    registry.why_unavailable(path)
    for file in sorted(folder.glob("warm-*.py")):
        seconds(file.read_text(), path)
    for file in sorted(folder.glob("case-*.py")):
        text = file.read_text()
        file.unlink()
        print("seconds", seconds(text, path), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    main(sys.argv[1], Path(sys.argv[2]))
