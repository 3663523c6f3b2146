"""Measures the reducer on the TorchScript paths.

    bench-minimizer                 each known bug, buried in 40 unrelated statements
    bench-minimizer --generated N   the findings among N generated programs

Exits 1 if a buried bug comes back more than 2 statements larger than it was, or takes over 30 s.
"""

from __future__ import annotations

import argparse
import csv
import functools
import json
import os
import re
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from burying import bury

from torchtrip.harness import reducer
from torchtrip.oracles.diagnose.recording import record
from torchtrip.oracles.run.judge import judge_source

CASES = Path(__file__).resolve().parent.parent / "tests" / "cases"
GENERATED_PATHS = ("script", "script+save", "script+freeze", "script+lite", "trace+save", "trace+freeze")
SPARE_STATEMENTS = 2
SECONDS = 30
HANG_SECONDS = 20
CRASH = ["crash"]


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """What `function` returns in a forked process, or None if it dies."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writer, "w") as pipe:
                json.dump(function(*arguments), pipe)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer) if answer else None


def failure(source: str, path: str) -> list[str]:
    """A finding's stage, kind and the start of its message. Empty if there is no finding."""
    # A hang ends this process, and so counts as a crash.
    signal.alarm(HANG_SECONDS)
    result = judge_source(source, path)
    signal.alarm(0)
    words = re.sub(r"\d+|'[^']*'", "", result.mismatch.message if result.mismatch else "")[:50]
    return [str(result.blamed), str(result.kind), words] if result.verdict == "finding" else []


def contained_failure(source: str, path: str) -> list[str]:
    answer: list[str] | None = in_child(failure, source, path)
    return CRASH if answer is None else answer


def _recorder(request: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return record(request)
    except Exception:
        return None


def _reduce(source: str, path: str, judge: Callable[[str, str], list[str]]) -> dict[str, Any]:
    wanted, start = judge(source, path), time.monotonic()
    reduction = reducer.reduce(source, lambda text: judge(text, path) == wanted, _recorder)
    return {"calls": reduction.attempts, "seconds": time.monotonic() - start, "source": reduction.source}


def measure(source: str, path: str) -> dict[str, Any] | None:
    """None if the case has no finding. A process for each candidate is slow, so only crashes get that."""
    wanted = contained_failure(source, path)
    if not wanted:
        return None
    quick = None if wanted == CRASH else in_child(_reduce, source, path, failure)
    answer: dict[str, Any] | None = quick or in_child(_reduce, source, path, contained_failure)
    if answer is None:
        raise SystemExit(f"The reducer failed on this case, on {path}:\n{source}")
    return answer


def buried_bugs() -> bool:
    with (CASES / "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["file"].startswith("bugs/")]
    print(f"{'case':34} {'path':23} statements: own buried reduced  calls  seconds")
    good = True
    for row in (row for row in rows if row["path"].startswith(("script", "trace"))):
        source, path = (CASES / row["file"]).read_text(), row["path"]
        label = f"{Path(row['file']).stem:34} {path:23}"
        wanted = contained_failure(source, path)[:2]
        burials = map(functools.partial(bury, source, 40), range(10) if wanted else ())
        buried = next((text for text in burials if contained_failure(text, path)[:2] == wanted), None)
        if not buried or not (result := measure(buried, path)):
            print(f"{label} does not fail {'when buried' if wanted else 'on this torch'}")
            continue
        own, before, after = (reducer.size(text).statements for text in (source, buried, result["source"]))
        met = after <= own + SPARE_STATEMENTS and result["seconds"] < SECONDS
        good = good and met
        figures = f"{own:15} {before:6} {after:7} {result['calls']:6} {result['seconds']:8.1f}"
        print(f"{label} {figures}{'' if met else '  MISSED'}", flush=True)
    return good


def _generate(index: int, path: str) -> str:
    from torchtrip.generators.base.options import GeneratorOptions
    from torchtrip.generators.generate import generate

    return generate(0, index, GeneratorOptions(paths=(path,), ops=12)).source


def generated_programs(count: int) -> bool:
    from torchtrip.generators.generate import prepare

    prepare()
    rows = []
    for index in range(count):
        path = GENERATED_PATHS[index % len(GENERATED_PATHS)]
        if (source := in_child(_generate, index, path)) and (result := measure(source, path)):
            size = reducer.size(result["source"])
            rows.append((result["calls"], result["seconds"], size.operators, size.lines))
            print("program {} on {}: {} calls, {:.1f} s".format(index, path, *rows[-1]), flush=True)
    print(f"{len(rows)} findings in {count} programs\n{'':16} median  worst")
    titles = ("predicate calls", "seconds", "operators", "lines")
    for title, column in zip(titles, zip(*rows, strict=True), strict=False):
        print(f"{title:16} {statistics.median(column):6.1f} {max(column):6.1f}")
    return bool(rows)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-minimizer", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--generated", type=int, metavar="N")
    count = parser.parse_args().generated
    # The first use of TorchScript imports a great deal, which each child would otherwise repeat.
    failure((CASES / "bugs" / "script_scalar_floordiv_tensor.py").read_text(), "script+save")
    return 0 if (generated_programs(count) if count else buried_bugs()) else 1


if __name__ == "__main__":
    sys.exit(main())
