"""What the controller can ask a worker about its interpreter and about a request."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import importlib.metadata
import io
import os
import platform
import re
import runpy
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import dispatch, dynamo, jit, parameters, speed_patches, turns
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.diagnose import (
    baseline,
    changes,
    explain,
    lines,
    lowering,
    reach,
    recording,
    reproducer,
)
from torchtrip.oracles.diagnose.culprit import culprit
from torchtrip.oracles.eager.case import Case, CaseError, load_case
from torchtrip.oracles.gate import call_source, narrowing
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.run import batch_source, cross_version, rules, together
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.types import error_text, paths, words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Step
from torchtrip.oracles.types.paths import Part, Path
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.request import PAUSED, Input, Outcome, Request
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import package_name
from torchtrip.oracles.types.verdicts import Verdict
from torchtrip.oracles.worker.server import announce, cache_folder, retire, work_in

# The last case stays loaded, so that all its paths share one eager run.
_loaded = contextlib.ExitStack()
_last: tuple[Input, Judge, Case] | None = None
_warm: set[Part] = set()
# Each with the steps that it has announced.
_paused: dict[Request, tuple[turns.Turns[Result], list[Step | Result | str | None]]] = {}
_PROBES = "probes"
_MOST_LOGGED = 5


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
    infos = [stage.info for stage in registry.all_stages()]
    packages = [package_name(name) for info in infos for name in (*info.packages, *info.other_packages)]
    versions = {package: version for package in packages if (version := registry.version_of(package))}
    entries = importlib.metadata.entry_points(group=registry.ENTRY_POINT)
    plugins = {entry.name: entry.module.partition(".")[0] for entry in entries}
    compilers = (
        e.module.partition(".")[0] for e in importlib.metadata.entry_points(group="torch_dynamo_backends")
    )
    modules = (name.replace("-", "_") for name in ("torch", *versions, *plugins.values(), *compilers))
    return {
        "environment": environment | versions,
        "stages": infos,
        "python": sys.executable,
        "sources": changes.locate(modules),
        "plugins": plugins,
        "ignored_plugins": registry.ignored_plugins(),
    }


def has_gpu() -> bool:
    return torch.cuda.is_available()


def hide_gpu() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def preload(path: Path, warm: bool = False) -> None:
    """Import what the path needs. With `warm`, also convert a tiny model to fill torch's lazy tables."""
    stages = registry.resolve(path)
    for stage in stages:
        registry.prepare(stage)
    for part, stage, options in zip(path.parts, stages, paths.options(path, stages), strict=True):
        if warm and stage.fuzzing.warm_up and part not in _warm:
            _warm.add(part)
            with warnings.catch_warnings(), speed_patches.keeping_fake_rules():
                warnings.simplefilter("ignore")
                stage.fuzzing.warm_up(options)


def prepare_probes(path: Path, watched: dict[str, str]) -> None:
    lines.prepare(path, cache_folder(_PROBES), watched)


def function_sizes(request: Request, known: list[str]) -> dict[str, dict[str, int]]:
    """Of the packages that the path covers, but for those that are `known`."""
    return {each.name: lines.sizes(each) for each in backends.covered(request.path) if each.name not in known}


def list_rules(request: Request) -> list[dict[str, str]]:
    return rules.listed()


def probe(path: Path, loads_only: bool) -> str | None:
    return cross_version.why_no_loader(path) if loads_only else registry.why_unavailable(path)


@functools.cache
def _prepare(path: Path, patched: bool) -> None:
    # This worker may have been forked for another path of the family.
    preload(path)
    for stage in registry.resolve(path) if patched else ():
        for patch in stage.fuzzing.savings:
            patch()


@contextlib.contextmanager
def _serving(request: Request) -> Iterator[None]:
    _prepare(request.path, request.patched)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextlib.contextmanager
def judging(request: Request) -> Iterator[Judge]:
    with _serving(request):
        yield _judge_of(request.input)


@contextlib.contextmanager
def _retiring_if_spoiled(may_have_raised: Callable[[], bool] = lambda: True) -> Iterator[None]:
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


@contextlib.contextmanager
def _covering(request: Request) -> Iterator[Callable[[bool], dict[str, int]]]:
    """Afterwards, the function gives what was reached, if it is told that the run counts."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_serving(request))
        names = stack.enter_context(reach.recording(request.path, request.lines))
        ran = (
            stack.enter_context(lines.recording(request.path, cache_folder(_PROBES))) if request.lines else {}
        )
        yield lambda counts: reach.counts(request.path, names if counts else {}) | (ran if counts else {})


def _switch_to(case: Input) -> None:
    global _last
    _last = None
    _loaded.close()
    jit.forget_compiled_classes()
    work_in(case.folder)
    # A file that parses its arguments at import must not see the worker's.
    sys.argv = [case.origin or "case.py"]


def _judge_of(case: Input) -> Judge:
    global _last
    if _last is not None and _last[0] == case:
        return _last[1]
    if _last is not None and dataclasses.replace(_last[0], gate=case.gate) == case:
        loaded = _last[2]
    else:
        _switch_to(case)
        loaded = _loaded.enter_context(load_case(case.source, case.origin))
    _last = case, Gate(loaded, case.gate, announce) if case.gate else Judge(loaded, announce), loaded
    return _last[1]


def _gate(judge: Judge) -> Gate:
    assert isinstance(judge, Gate)
    return judge


def _may_have_raised(result: Result | None, judge: Judge) -> bool:
    # A call on which both sides raise passes.
    return not result or result.verdict is not Verdict.PASS or any(run.error for run in judge.reference.runs)


def _reference_with(judge: Judge, request: Request, call: int | None) -> Reference:
    return judge.reference_with(request.path, call) if isinstance(judge, Gate) else judge.reference


def _judged(request: Request, verdict: Callable[[Judge], Result]) -> Result:
    if request.may_pause:
        _prepare(request.path, request.patched)
        if turns.are_possible():
            return _take_turn(request, verdict)
    result = None
    try:
        with judging(request) as judge, _retiring_if_spoiled(lambda: _may_have_raised(result, judge)):
            return (result := verdict(judge))
    except CaseError as error:
        return Result(request.file or request.path, Verdict.INVALID, str(error))


def _take_turn(request: Request, verdict: Callable[[Judge], Result]) -> Result:
    def note(step: Step | Result | str | None) -> None:
        _paused[request][1].append(step)
        announce(step)

    def work() -> Result:
        try:
            with load_case(request.input.source) as case:
                result = verdict(judge := Judge(case, note))
        except CaseError as error:
            return Result(request.path, Verdict.INVALID, str(error))
        if _may_have_raised(result, judge):
            # Stale modes then come back in this thread, and end with it.
            gc.collect()
        return result

    with _serving(request):
        if request not in _paused:
            _switch_to(request.input)
            _paused[request] = turns.Turns(work), []
        turn, steps = _paused[request]
        # Each request starts with no step, and a loss would then read as eager's.
        for step in steps:
            announce(step)
        if turn.take():
            del _paused[request]
            return turn.result.result()
    return Result(request.path, Verdict.INCONCLUSIVE, rule=PAUSED)


def run(request: Request) -> Outcome:
    def verdict(judge: Judge) -> Result:
        if request.file:
            return _gate(judge).run_artifact(request.file, request.input.folder or "")
        if request.saved:
            return cross_version.judge(judge.reference, request.path, request.saved, announce)
        if request.lines:
            # A remembered verdict runs no line.
            judge.forget(request.path)
        return judge.run(request.path)

    if not request.coverage:
        return Outcome(_judged(request, verdict))
    with _covering(request) as reached:
        result = _judged(request, verdict)
    return Outcome(result, reached(result.compared or result.rule == PAUSED))


def save(request: Request) -> str:
    with judging(request) as judge:
        return cross_version.save(judge.reference, request.path)


@contextlib.contextmanager
def _loading(request: Request, sources: list[str]) -> Iterator[list[Case]]:
    with _serving(request), _retiring_if_spoiled(), contextlib.ExitStack() as stack:
        registry.why_unavailable(request.path)
        yield [stack.enter_context(load_case(source)) for source in sources]


def group_batches(request: Request, sources: list[str]) -> list[list[int]]:
    """The positions of the cases that can share a conversion."""
    stages = registry.resolve(request.path)
    if not stages[-1].fuzzing.joins(paths.options(request.path, stages)[-1]):
        return []
    with _loading(request, sources) as cases:
        return together.groups(dict(enumerate(cases)), request.path)


def join_batch(request: Request, sources: list[str]) -> str:
    with _loading(request, sources) as cases:
        return batch_source.join(sources, cases)


def run_batch(request: Request) -> tuple[list[int], dict[str, int]] | None:
    """The programs that differ in a joined batch, and what it reached. None if it fails as a whole."""
    with _loading(request, [request.input.source]) as (batch,), _covering(request) as reached:
        suspects = together.suspects(batch, request.path)
    return None if suspects is None else (suspects, reached(True))


def find_layers(request: Request, finding: Result) -> Result:
    is_file, folder = bool(request.file), request.input.folder or ""
    return _judged(request, lambda judge: _gate(judge).with_layers(finding, is_file, folder))


def layer_cases(request: Request, module: str, call: int) -> list[str]:
    with judging(request) as judge:
        return narrowing.sources(judge.reference, module, call)


def find_culprit(request: Request, mismatch: Mismatch) -> tuple[str, ...]:
    with judging(request) as judge, _retiring_if_spoiled():
        return culprit(_reference_with(judge, request, mismatch.call), request.path, mismatch, announce)


def in_float64(request: Request, mismatch: Mismatch) -> float | None:
    stages = registry.resolve(request.path)
    if any(stage.running.replaces_eager for stage in stages):
        return None
    with judging(request) as judge:
        return baseline.in_float64(judge.reference.for_path(request.path, stages), mismatch)


def graph(request: Request) -> str | None:
    with judging(request) as judge:
        return explain.graph(judge.reference, request.path)


def lowered(request: Request) -> list[str]:
    with judging(request) as judge:
        return lowering.lowered(judge.reference.case)


def describe_inputs(request: Request) -> Json:
    """What a search can vary: the example's tensors, and the sizes that are free."""
    with judging(request) as judge:
        dimensions = _gate(judge).planner.dimensions
        return {"inputs": list(map(words.input_name, dimensions.example)), "dimensions": dimensions.free}


def calls_source(request: Request, failing: int | None) -> str:
    with judging(request) as judge:
        return call_source.calls_source(_reference_with(judge, request, failing).case, failing)


def reproducers(request: Request, mismatch: Mismatch, timeout: float, crosses: bool) -> list[dict[str, str]]:
    with judging(request) as judge:
        source = request.input.source
        return reproducer.candidates(judge.reference, source, request.path, mismatch, timeout, crosses)


def parameter_names(request: Request, callee: str, count: int) -> list[str]:
    return parameters.names(callee, count)


def record(request: Request, question: Json) -> Json:
    _switch_to(request.input)
    return recording.record(question, request.input.origin)


def run_script(request: Request, arguments: list[str]) -> Error | None:
    """None stands for exit status 0."""
    error = _error_of_script(request, arguments)
    return None if error is None else error_text.describe(error)


def script_output(request: Request) -> tuple[str, str] | None:
    """What a failing script prints, and its traceback.

    That follows the last errors that it logged, since a runtime may raise only a number.
    """
    with error_text.standard_error() as written, contextlib.redirect_stdout(io.StringIO()) as printed:
        if not isinstance(error := _error_of_script(request, []), Exception):
            return None
        logged = re.findall(r"(?im)^(?!.*warn).*(?:\berror:|check failed).*\n", written())
    return printed.getvalue(), "".join(logged[-_MOST_LOGGED:]) + error_text.last_frames(error)


def _error_of_script(request: Request, arguments: list[str]) -> BaseException | None:
    """Runs the input as `python case.py` would."""
    # The script may change anything in this process.
    retire()
    case, file = request.input, os.path.join(tempfile.gettempdir(), "case.py")
    with open(file, "w", encoding="utf-8") as stream:
        stream.write(case.source)
    work_in(case.folder)
    if case.origin:
        sys.path.insert(0, os.path.dirname(case.origin))
    sys.argv = [file, *arguments]
    # A maintainer has none of the graphs that the failure left in the cache.
    dynamo.forget_cached_graphs()
    try:
        with compat_export.raising_what_was_logged():
            runpy.run_path(file, run_name="__main__")
    except SystemExit as error:
        return error if error.code else None
    except Exception as error:
        return error
    return None
