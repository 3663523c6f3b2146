"""What the controller can ask a worker about its interpreter and about a case. All values are JSON."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import runpy
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.compat import jit
from torchtrip.oracles.compat import xla as compat_xla
from torchtrip.oracles.diagnose import explain, lowering, recording, reproducer
from torchtrip.oracles.eager.case import CaseError, load_case
from torchtrip.oracles.run import cross_version, variation
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages import all_stages, why_unavailable
from torchtrip.oracles.types import error_text, paths
from torchtrip.oracles.types.verdicts import Result, Verdict
from torchtrip.oracles.worker.server import announce, work_in

Json = dict[str, Any]

_PATH_PACKAGES = ("torch_xla", "onnx", "onnxscript", "onnxruntime", "executorch")

# The last case stays loaded, so that all its paths share one eager run.
_loaded = contextlib.ExitStack()
_last: tuple[Json, Judge] | None = None


def describe() -> Json:
    # Many eager operators import this, and sympy with it, which would cost each new worker seconds.
    preload(["torch.fx.experimental.symbolic_shapes"])
    environment = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "platform": f"{sys.platform}-{platform.machine()}",
        "cpu": torch.backends.cpu.get_cpu_capability(),
    }
    for package in _PATH_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            environment[package] = importlib.metadata.version(package)
    fields = ("name", "takes", "gives", "imports", "simpler")
    stages = [{field: getattr(stage, field) for field in fields} for stage in all_stages()]
    return {"environment": environment, "stages": stages}


def preload(modules: list[str]) -> None:
    for module in modules:
        # The stage's probe says why a module is missing.
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compat_xla.import_for_stage(module)


def probe(path: str) -> str | None:
    return next(filter(None, map(why_unavailable, paths.resolve(path, all_stages()))), None)


def _unload() -> None:
    global _last
    _last = None
    _loaded.close()
    jit.forget_compiled_classes()


def _judge_of(case: Json) -> Judge:
    global _last
    if _last is None or _last[0] != case:
        _unload()
        work_in(case["folder"])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = _loaded.enter_context(load_case(case["source"], case["origin"]))
            _last = case, Judge(variation.extend(loaded, case["variations"]), announce)
    return _last[1]


def _verdict(case: Json, path: str, run: Callable[[Judge], Result]) -> Json:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return run(_judge_of(case)).to_json()
    except CaseError as error:
        return Result(path, Verdict.INVALID, str(error)).to_json()


def judge(case: Json, path: str) -> Json:
    return _verdict(case, path, lambda judge: judge.run(path))


def save_cross_version(case: Json, path: str) -> Json:
    return cross_version.save(_judge_of(case).reference, path)


def judge_cross_version(case: Json, path: str, saved: Json) -> Json:
    return _verdict(case, path, lambda judge: cross_version.judge(judge.reference, path, saved, announce))


def probe_cross_version(path: str) -> str | None:
    return cross_version.why_no_loader(path)


def pass_names(path: str) -> list[str]:
    return explain.pass_names(path)


def judge_passes(case: Json, path: str, count: int) -> Json:
    return _verdict(case, path, lambda judge: explain.run_passes(judge.reference, path, count, announce))


def graph(case: Json, path: str) -> str | None:
    return explain.graph(_judge_of(case).reference, path)


def lowered(case: Json) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return lowering.lowered(_judge_of(case).reference.case)


def describe_inputs(case: Json) -> Json:
    return variation.describe(_judge_of(case).reference.case)


def calls_source(case: Json) -> str:
    return variation.calls_source(_judge_of(case).reference.case)


def reproducers(case: Json, result: Json, timeout: float, cross_version: bool) -> list[Json]:
    reference = _judge_of(case).reference
    return reproducer.candidates(reference, Result.from_json(result), timeout, cross_version)


def record(case: Json, request: Json) -> Json:
    _unload()
    work_in(case["folder"])
    return recording.record(request, case["origin"])


def run_script(case: Json, arguments: list[str]) -> str | None:
    """Run a file as `python case.py` would. The result is the headline of its error, or None for exit 0."""
    file = os.path.join(tempfile.gettempdir(), "case.py")
    with open(file, "w", encoding="utf-8") as stream:
        stream.write(case["source"])
    work_in(case["folder"])
    if case["origin"]:
        sys.path.insert(0, os.path.dirname(case["origin"]))
    sys.argv = [file, *arguments]
    try:
        with compat_export.logged_by_export() as logged:
            runpy.run_path(file, run_name="__main__")
    except SystemExit as error:
        return f"SystemExit: {error.code}" if error.code else None
    except Exception as error:
        *_, root = error_text.causes(logged[0] if logged else error)
        return error_text.headline(error_text.text_of(root))
    return None
