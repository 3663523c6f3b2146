"""Measures the generator: validity, variety and speed, and how many cases each path really compares."""

from __future__ import annotations

import argparse
import ast
import multiprocessing
import os
import sys
import time
import warnings
from collections import Counter
from multiprocessing.connection import Connection

import torch

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import choices, generate, prepare
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages.registry import all_stages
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
    for kind, reached in (("operators", called), ("layers", called), ("features", used)):
        print(f"{kind:12} {len(reached & set(known[kind]))} of {len(known[kind])}", flush=True)


def judge_each(seed: int, indices: range, path: str, family: tuple[str, ...], verdicts: Connection) -> None:
    # Compilers print warnings and graphs of their own.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    for index in indices:
        try:
            verdicts.send(
                str(judge_source(generate(seed, index, GeneratorOptions(paths=family)).source, path).verdict)
            )
        except Exception as error:
            verdicts.send(f"raised {type(error).__name__}")


def measure_path(seed: int, count: int, path: str, family: tuple[str, ...]) -> Counter[str]:
    """In child processes, since a real bug can kill or hang one. Eager can too, so that is no comparison."""
    tally: Counter[str] = Counter()
    while tally.total() < count:
        ours, theirs = FORK.Pipe(duplex=False)
        child = FORK.Process(
            target=judge_each, args=(seed, range(tally.total(), count), path, family, theirs)
        )
        child.start()
        theirs.close()
        try:
            while tally.total() < count:
                if not ours.poll(SECONDS_A_CASE):
                    raise EOFError
                tally[ours.recv()] += 1
        except EOFError:
            tally["died"] += 1
        child.kill()
        child.join()
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-generator", description=__doc__)
    parser.add_argument("--cases", type=int, default=2000, help="cases for validity, variety and speed")
    parser.add_argument("--per-path", type=int, default=100, help="cases to judge on each path")
    parser.add_argument("--paths", default="default", help="paths and groups, separated by commas")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    prepare()
    if options.cases:
        # This process must run no operator, or the children that it forks could hang.
        child = FORK.Process(target=measure_cases, args=(options.seed, options.cases))
        child.start()
        child.join()
    wanted = list(paths.expand(options.paths.split(","), all_stages())) if options.per_path else []
    for path in wanted:
        # As in a campaign, a case is written for all the paths that share a first stage.
        family = tuple(other for other in wanted if paths.family(other) == paths.family(path))
        tally = measure_path(options.seed, options.per_path, path, family)
        share = (tally["pass"] + tally["finding"]) / options.per_path
        counts = ", ".join(f"{number} {verdict}" for verdict, number in tally.most_common())
        print(f"{path:24} {share:4.0%} compared  ({counts})", flush=True)


if __name__ == "__main__":
    main()
