"""Measures the generator: validity, variety and speed, and how many cases each path really compares."""

from __future__ import annotations

import argparse
import ast
import multiprocessing
import os
import sys
import textwrap
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import choices, generate, prepare
from torchtrip.generators.program.policy import CORNERS
from torchtrip.oracles.compat import jit
from torchtrip.oracles.diagnose import reach
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import paths

# Starting XLA or the ONNX exporter takes a good part of this.
SECONDS_A_CASE = 120
FORK = multiprocessing.get_context("fork")


def runs_eagerly(source: str) -> bool:
    try:
        with load_case(source) as case, torch.set_grad_enabled(not case.no_grad):
            model, call = case.model(), case.calls()[0]
            model(*call.args, **call.kwargs)
    except Exception:
        return False
    finally:
        jit.forget_compiled_classes()
    return True


def program_of(source: str) -> str:
    """A case less its inputs, so that a program with other inputs counts as a repeat."""
    nodes = ast.parse(source).body
    return "".join(ast.dump(node) for node in nodes if not getattr(node, "name", "").startswith("get_"))


def measure_cases(seed: int, count: int) -> None:
    warnings.simplefilter("ignore")
    start = time.process_time()
    cases = [generate(seed, index, GeneratorOptions()) for index in range(count)]
    elapsed = time.process_time() - start
    known = choices()
    called = {name for case in cases for name in case.operators}
    used = {name for case in cases for name in case.features}
    print(f"{count} cases, {elapsed / count * 1000:.1f} ms of CPU each, torch {torch.__version__}")
    print(f"run eagerly  {sum(runs_eagerly(case.source) for case in cases) / count:.1%}")
    print(f"repeated     {1 - len({program_of(case.source) for case in cases}) / count:.1%}")
    print(f"ordinary     {sum(CORNERS.isdisjoint(case.features) for case in cases) / count:.1%}")
    for kind, reached in (("operators", called), ("layers", called), ("features", used)):
        print(f"{kind:12} {len(reached & set(known[kind]))} of {len(known[kind])}", flush=True)


@dataclass
class Measured:
    """What became of the cases of one path."""

    verdicts: Counter[str] = field(default_factory=Counter)
    # CPU seconds by "generate" and "run".
    cpu: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    reached: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    universe: dict[str, set[str]] = field(default_factory=dict)

    @property
    def compared(self) -> int:
        return self.verdicts["pass"] + self.verdicts["finding"]


def judge_each(seed: int, indices: range, path: str, options: GeneratorOptions, pipe: Connection) -> None:
    # Compilers print warnings and graphs of their own.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    torch.set_num_threads(1)
    for index in indices:
        start = sum(os.times()[:4])
        source = generate(seed, index, options).source
        written = sum(os.times()[:4])
        pipe.send(source)
        with reach.recording(path) as reached:
            result = judge_source(source, path)
        cpu = {"generate": written - start, "run": sum(os.times()[:4]) - written}
        pipe.send((result, reached, reach.universe(path), cpu))


def _received(pipe: Connection) -> Any:
    if not pipe.poll(SECONDS_A_CASE):
        raise EOFError
    return pipe.recv()


def measure_path(seed: int, count: int, path: str, options: GeneratorOptions, keep: Path | None) -> Measured:
    """In child processes, since a real bug can kill or hang one. Eager can too, so that is no comparison."""
    measured = Measured()

    def note(verdict: str, source: str, detail: str) -> None:
        if keep and verdict != "pass":
            comment = textwrap.indent(f"{path}: {verdict}\n{detail}", "# ", lambda line: True)
            (keep / f"{path}-{seed}-{measured.verdicts.total()}.py").write_text(f"{comment}\n{source}")
        measured.verdicts[verdict] += 1

    while measured.verdicts.total() < count:
        ours, theirs = FORK.Pipe(duplex=False)
        indices, source = range(measured.verdicts.total(), count), ""
        child = FORK.Process(target=judge_each, args=(seed, indices, path, options, theirs))
        child.start()
        theirs.close()
        try:
            for _ in indices:
                source = _received(ours)
                result, reached, measured.universe, cpu = _received(ours)
                note(
                    str(result.verdict if result.compared else result.rule or result.verdict),
                    source,
                    result.detail,
                )
                for part, seconds in cpu.items():
                    measured.cpu[part] += seconds
                for kind, names in reached.items() if result.compared else ():
                    measured.reached[kind] |= names
        except EOFError:
            note("died", source, "")
        child.kill()
        child.join()
    return measured


def describe(path: str, measured: Measured, gaps: bool) -> None:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in measured.verdicts.most_common())
    generating = measured.cpu["generate"] / (sum(measured.cpu.values()) or 1)
    share = measured.compared / measured.verdicts.total()
    print(f"{path:24} {share:4.0%} compared, {generating:.1%} of the time generating  ({counts})", flush=True)
    for kind, names in measured.universe.items():
        missed = sorted(set(names).difference(measured.reached.get(kind, ())))
        listed = f"; missed: {', '.join(missed)}" if gaps else ""
        if names:
            print(f"    {kind}: {len(names) - len(missed)} of {len(names)}{listed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-generator", description=__doc__)
    parser.add_argument("--cases", type=int, default=2000, help="cases for validity, variety and speed")
    parser.add_argument("--per-path", type=int, default=100, help="cases to judge on each path")
    parser.add_argument("--paths", default="default", help="paths and groups, separated by commas")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--enable", nargs="*", default=(), help="features that are in every judged case")
    parser.add_argument("--gaps", action="store_true", help="name what each path did not reach")
    parser.add_argument("--keep", type=Path, help="a folder for the cases that did not pass")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    prepare()
    if options.cases:
        # This process must run no operator, or the children that it forks could hang.
        child = FORK.Process(target=measure_cases, args=(options.seed, options.cases))
        child.start()
        child.join()
    wanted = list(paths.expand(options.paths.split(","), registry.all_stages())) if options.per_path else []
    for path in wanted:
        # As in a campaign, a case is written for all the paths that share a first stage.
        family = tuple(other for other in wanted if paths.Path(other).family == paths.Path(path).family)
        has_own_cases = any(stage.fuzzing.own_cases for stage in registry.resolve(path))
        aim = GeneratorOptions((path,) if has_own_cases else family, enable=tuple(options.enable))
        describe(path, measure_path(options.seed, options.per_path, path, aim, options.keep), options.gaps)


if __name__ == "__main__":
    main()
