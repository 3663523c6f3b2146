"""What the controller can ask a worker about its interpreter and about a case. All values are JSON."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import platform
import runpy
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch, dynamo, jit
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.diagnose import (
    agreement,
    baseline,
    explain,
    lowering,
    recording,
    reproducer,
)
from torchtrip.oracles.diagnose.culprit import culprit
from torchtrip.oracles.eager.case import Case, CaseError, load_case
from torchtrip.oracles.gate import call_source, narrowing
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.run import cross_version
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import error_text, records, words
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import GateOptions
from torchtrip.oracles.types.stage import package_name
from torchtrip.oracles.types.verdicts import Verdict
from torchtrip.oracles.worker.server import announce, retire, work_in

Json = dict[str, Any]

# The last case stays loaded, so that all its paths share one eager run.
_loaded = contextlib.ExitStack()
_last: tuple[Json, Judge, Case] | None = None


def describe() -> Json:
    # Many eager operators import this, and sympy with it, which would cost each new worker seconds.
    with contextlib.suppress(ImportError):
        importlib.import_module("torch.fx.experimental.symbolic_shapes")
    environment = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "platform": f"{sys.platform}-{platform.machine()}",
        "cpu": torch.backends.cpu.get_cpu_capability(),
    }
    stages = registry.all_stages()
    for requirement in dict.fromkeys(
        name for stage in stages for name in (*stage.packages, *stage.other_packages)
    ):
        if version := registry.version_of(package := package_name(requirement)):
            environment[package] = version
    infos = [records.dump(stage.info) for stage in stages]
    return {"environment": environment, "stages": infos, "ignored_plugins": registry.ignored_plugins()}


def preload(path: str) -> None:
    for stage in registry.resolve(path):
        registry.prepare(stage)


def probe(path: str) -> str | None:
    return registry.why_unavailable(path)


def _unload() -> None:
    global _last
    _last = None
    _loaded.close()
    jit.forget_compiled_classes()


def _enter(case: Json) -> None:
    work_in(case["folder"])
    # A file that parses its arguments at import must not see the worker's.
    sys.argv = [case["origin"] or "case.py"]


def _judge_of(case: Json) -> Judge:
    global _last
    if _last is not None and _last[0] == case:
        return _last[1]
    if _last is not None and {**_last[0], "gate": case["gate"]} == case:
        loaded = _last[2]
    else:
        _unload()
        _enter(case)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = _loaded.enter_context(load_case(case["source"], case["origin"]))
    options = case["gate"] and records.load(GateOptions, case["gate"])
    _last = case, Gate(loaded, options, announce) if options else Judge(loaded, announce), loaded
    return _last[1]


def _gate_of(case: Json) -> Gate:
    gate = _judge_of(case)
    assert isinstance(gate, Gate)
    return gate


def _verdict(case: Json, path: str, run: Callable[[Judge], Result]) -> Json:
    # This worker may have been forked for another path of the family.
    preload(path)
    return _judged(case, path, run)


@contextlib.contextmanager
def retiring_if_spoiled(may_have_raised: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """An error inside a compiled region can leave a mode on, under which no later case would be compared."""
    before = dispatch.modes()
    try:
        yield
    finally:
        if may_have_raised():
            # A guard that the error has left in a cycle puts its stale modes back once it is collected.
            gc.collect()
        if dispatch.modes() != before:
            retire()


def _may_have_raised(judge: Judge, result: Result) -> bool:
    """A call on which both sides raise is equal."""
    return result.verdict is not Verdict.PASS or any(run.error for run in judge.reference.runs)


def _judged(case: Json, path: str, run: Callable[[Judge], Result]) -> Json:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            judge = _judge_of(case)
            result = None
            with retiring_if_spoiled(lambda: not result or _may_have_raised(judge, result)):
                result = run(judge)
            return records.dump(result)
    except CaseError as error:
        return records.dump(Result(path, Verdict.INVALID, str(error)))


def judge(case: Json, path: str) -> Json:
    return _verdict(case, path, lambda judge: judge.run(path))


def judge_artifact(case: Json, file: str) -> Json:
    return _judged(case, file, lambda judge: _gate_of(case).run_artifact(file, case["folder"]))


def find_layers(case: Json, finding: Json, is_file: bool) -> Json:
    found = records.load(Result, finding)
    return _judged(case, found.path, lambda judge: _gate_of(case).with_layers(found, is_file, case["folder"]))


def layer_cases(case: Json, module: str, call: int) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return narrowing.sources(_judge_of(case).reference, module, call)


def save_cross_version(case: Json, path: str) -> str:
    return cross_version.save(_judge_of(case).reference, path)


def judge_cross_version(case: Json, path: str, saved: str) -> Json:
    return _verdict(case, path, lambda judge: cross_version.judge(judge.reference, path, saved, announce))


def probe_cross_version(path: str) -> str | None:
    return cross_version.why_no_loader(path)


def pass_names(path: str) -> list[str]:
    return explain.pass_names(path)


def judge_passes(case: Json, path: str, count: int) -> Json:
    return _verdict(case, path, lambda judge: explain.run_passes(judge.reference, path, count, announce))


def find_culprit(case: Json, path: str, mismatch: Json) -> tuple[str, ...]:
    with warnings.catch_warnings(), retiring_if_spoiled():
        warnings.simplefilter("ignore")
        return culprit(_judge_of(case).reference, path, records.load(Mismatch, mismatch), announce)


def in_float64(case: Json, path: str, mismatch: Json) -> str | None:
    """As text, since JSON has no NaN."""
    stages = registry.resolve(path)
    if any(stage.replaces_eager for stage in stages):
        return None
    exact = baseline.in_float64(
        _judge_of(case).reference.for_stages(stages), records.load(Mismatch, mismatch)
    )
    return None if exact is None else repr(exact)


def gives_actual(case: Json, path: str, mismatch: Json) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reference = _judge_of(case).reference.for_stages(registry.resolve(path))
        return agreement.gives_actual(reference, records.load(Mismatch, mismatch))


def graph(case: Json, path: str) -> str | None:
    return explain.graph(_judge_of(case).reference, path)


def lowered(case: Json) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return lowering.lowered(_judge_of(case).reference.case)


def describe_inputs(case: Json) -> Json:
    """What a search can vary: the example's tensors, and the sizes that are free."""
    dimensions = _gate_of(case).planner.dimensions
    return {
        "inputs": list(map(words.input_name, dimensions.example)),
        "dimensions": list(map(vars, dimensions.free)),
    }


def calls_source(case: Json, failing: int | None) -> str:
    return call_source.calls_source(_judge_of(case).reference.case, failing)


def reproducers(
    case: Json, path: str, mismatch: Json, timeout: float, cross_version: bool
) -> list[dict[str, str]]:
    reference, found = _judge_of(case).reference, records.load(Mismatch, mismatch)
    return reproducer.candidates(reference, case["source"], path, found, timeout, cross_version)


def record(case: Json, request: Json) -> Json:
    _unload()
    _enter(case)
    return recording.record(request, case["origin"])


def run_script(case: Json, arguments: list[str]) -> Json | None:
    """Run a file as `python case.py` would. The result is its Error, or None for exit 0."""
    file = os.path.join(tempfile.gettempdir(), "case.py")
    with open(file, "w", encoding="utf-8") as stream:
        stream.write(case["source"])
    work_in(case["folder"])
    if case["origin"]:
        sys.path.insert(0, os.path.dirname(case["origin"]))
    sys.argv = [file, *arguments]
    # A maintainer has none of the graphs that the failure left in the cache.
    dynamo.forget_cached_graphs()
    try:
        with compat_export.raising_what_was_logged():
            runpy.run_path(file, run_name="__main__")
    except SystemExit as error:
        return vars(error_text.describe(error)) if error.code else None
    except Exception as error:
        return vars(error_text.describe(error))
    return None
