"""The speed of a campaign on each maintained path, against a plain loop over the same programs."""

from __future__ import annotations

import dataclasses
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from operator import methodcaller
from pathlib import Path

from metering import measure

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.campaign.fuzzing import Fuzzed, fuzz
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.harness.workers.process import cpu_seconds
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Verdict

# With the number of programs, which is smaller where each costs seconds.
PATHS = {
    "compile:backend=eager": 48,
    "compile:backend=aot_eager": 48,
    "compile:backend=aot_eager_decomp_partition": 48,
    "compile": 32,
    "export+decompose": 48,
    "export+onnx": 24,
    "export+executorch": 24,
    "export+xnnpack": 24,
    "export+aoti": 30,
}
_SEED, _WARM = 1, (1000, 1001)


@dataclasses.dataclass(frozen=True)
class Speeds:
    # CPU seconds a program, once the process is warm.
    ours: float
    plain: float
    compared: int
    findings: int
    # Those that the same programs give alone on unpatched torch, and a campaign does not.
    lost: int | None


def speeds(interpreters: Interpreters, path: str, folder: Path, audit: bool) -> Speeds:
    count, options = PATHS[path], GeneratorOptions(paths=(path,), ops=10)
    executor = interpreters.executors[0]

    def run(numbers: Iterable[int]) -> Fuzzed:
        orders = [methodcaller("write", _SEED, number, options) for number in numbers]
        return fuzz(orders, (path,), (), interpreters, lambda: False)

    run(_WARM)
    size = executor.build.batch(path)
    tasks = [range(count)[start : start + size] for start in range(0, count, size)]
    started = cpu_seconds()
    done = list(map(run, tasks))
    ours = (cpu_seconds() - started) / count
    found = {raw.source for fuzzed in done for raw in fuzzed.raw_failures}
    sources = {n: interpreters.generator.write(_SEED, n, options).source for n in (*range(count), *_WARM)}
    plain = _plain(path, sources, folder)
    others = [Input(sources[n]) for n in range(count) if sources[n] not in found]
    lost = sum(executor.judge(case, path).verdict is Verdict.FINDING for case in others) if audit else None
    return Speeds(ours, plain, sum(fuzzed.paths[path].compared for fuzzed in done), len(found), lost)


def _plain(path: str, sources: dict[int, str], folder: Path) -> float:
    folder.mkdir(parents=True)
    for number, source in sources.items():
        (folder / f"{'warm' if number in _WARM else 'case'}-{number:04}.py").write_text(source)
    variables = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
    seconds: list[float] = []
    while left := len(list(folder.glob("case-*.py"))):
        measure(
            [sys.executable, Path(__file__).with_name("plain_loop.py"), path, "."],
            folder,
            variables=variables,
        )
        log = (folder / "log").read_text(errors="replace")
        if left == len(list(folder.glob("case-*.py"))):
            raise SystemExit(log)
        seconds += map(float, re.findall(r"^seconds (\S+)$", log, re.MULTILINE))
    return statistics.mean(seconds)


def report(interpreters: Interpreters, only: Sequence[str], scratch: Path, audit: bool) -> None:
    release = interpreters.executors[0].build.release
    print(f"\nCPU seconds a program of 10 operators, once warm, on torch {release}")
    for number, path in enumerate(only or PATHS):
        found = speeds(interpreters, path, scratch / f"plain-{number}", audit)
        print(
            f"  {path:44} ours {found.ours:5.2f}, plain {found.plain:5.2f}: {found.plain / found.ours:.2f}x;"
            f" {found.compared} of {PATHS[path]} compared, {found.findings} failed"
            + ("" if found.lost is None else f", {found.lost} more fail alone"),
            flush=True,
        )
