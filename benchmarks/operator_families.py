"""Whether each family of operator programs finds the fault that only it can trigger, and how small."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import detection

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.workers.interpreters import Interpreters, Setup

CPU_SECONDS = 180


def main() -> None:
    sys.path.insert(0, str(detection.FAULTS))
    from operator_faults import FAULTS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(FAULTS), default=list(FAULTS))
    parser.add_argument("--without", action="store_true", help="disable each family, which must then miss")
    options = parser.parse_args()
    with Interpreters(Setup()) as healthy, tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            fault, folder = FAULTS[name], Path(scratch, name)
            aim = ("--disable", ",".join(fault.features)) * options.without
            planted = f"operator_faults:{name}"
            found = detection.detect(planted, fault.path, healthy.executors[0], folder, CPU_SECONDS, aim)
            if found.cpu is None:
                print(f"{name:20} missed in {CPU_SECONDS} CPU seconds", flush=True)
                continue
            corpus = Corpus(folder / "corpus")
            entry = next(entry for entry in corpus.entries.values() if entry.title == found.title)
            lines = [line for line in split_main_block(corpus.source(entry))[0].split("\n") if line.strip()]
            print(f"{name:20} {found.cpu:.0f} CPU seconds, {len(lines)} lines: {found.title}")
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
