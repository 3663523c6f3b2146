"""Plants a fault for each family of language features, and times an unaimed campaign that finds it."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import detection

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reducer import size
from torchtrip.harness.workers.interpreters import Interpreters, Setup


def main() -> None:
    sys.path.insert(0, str(detection.FAULTS))
    from language_faults import FAULTS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", choices=list(FAULTS), help="plant only this fault")
    parser.add_argument("--limit", type=float, default=180, help="CPU seconds for each, with start-up")
    parser.add_argument("--disable", help="features to leave out, as a control that must find nothing")
    options = parser.parse_args()
    aim = ("--disable", options.disable) if options.disable else ()
    with tempfile.TemporaryDirectory(prefix="torchtrip-bench-") as scratch, Interpreters(Setup()) as healthy:
        for name in options.fault or FAULTS:
            folder = Path(scratch, name)
            fault = f"language_faults:{name}"
            found = detection.detect(fault, FAULTS[name][0], healthy.executors[0], folder, options.limit, aim)
            if found.cpu is None:
                print(f"{name:16} missed", flush=True)
                continue
            corpus = Corpus(folder / "corpus")
            source = next(corpus.source(e) for e in corpus.entries.values() if e.title == found.title)
            print(f"{name:16} {found.cpu:4.0f} s, {size(source).lines} lines: {found.title}", flush=True)
            print(source.partition("\n\n\nif __name__")[0], end="\n\n", flush=True)


if __name__ == "__main__":
    main()
