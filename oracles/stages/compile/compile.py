"""`compile`: torch.compile."""

from __future__ import annotations

import contextlib
import dataclasses
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from torchtrip.oracles.compare.undefined import WHEN_DECOMPOSED
from torchtrip.oracles.compat import dynamo, tables
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.stages import backends, source, warm
from torchtrip.oracles.stages.compile import (
    bisector,
    case_settings,
    inductor,
    inductor_tables,
    kernel_batching,
    strides,
    triton_codegen,
    triton_speed,
)
from torchtrip.oracles.stages.export import decompose
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types import error_text, own_operators
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import Context, Experiment
from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.reach import Table
from torchtrip.oracles.types.stage import GRAPH_BREAKS, Aspect, Rule, Stage

NOTHING_COMPILED = Rule(
    "nothing-compiled", "Dynamo captured none of the operators, so eager was compared with itself"
)
NOTHING_CACHED = Rule("nothing-cached", "no compile was served by torch's caches, so they were not tested")
RECOMPILE_LIMIT = Rule(
    "compile-recompile-limit", "the calls need so many graphs that Dynamo gave up, and ran this one in eager"
)
FULLGRAPH = Rule(
    "compile-fullgraph",
    "the model has a graph break, which fullgraph=true forbids",
)
DOUBLE_BACKWARD = Rule(
    "compile-double-backward",
    "AOTAutograd has no double backward, and says so",
    "aot_autograd does not currently support double backward",
)
STRIDED_VIEW_CHAIN = dataclasses.replace(decompose.STRIDED_VIEW_CHAIN, name="compile-as-strided-chain")
OVERLAPPING_WRITE = dataclasses.replace(decompose.OVERLAPPING_WRITE, name="compile-overlapping-write")
# Dynamo's own limit of 8 is less than a case with state has runs.
_MOST_GRAPHS = 64
_BACKENDS = ("eager", "aot_eager", "aot_eager_decomp_partition", "inductor")
_ARGUMENTS = ("backend", "dynamic", "fullgraph", "mode")
# These change global settings. Dynamo reads `freezing` from there, so as an argument it freezes no weight.
_GLOBAL = ("freezing", "threads", "cache")
# The options that tune Inductor's C++ kernels, or its way of launching compiled ones.
_TUNING = ("mode", "cpp_wrapper", *_GLOBAL)
_SMALL_CHUNKS = "torch._inductor.config.cpp.min_chunk_size = 1  # small tensors get parallel loops too"
# They are on by default, but a campaign's workers switch them off.
_CACHING = """import torch._functorch.config
torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = True"""
_RECOMPILING = """def model(*args, **kwargs):
    torch.compiler.reset()  # as in a new process, which finds the caches on disk
    return compiled(*args, **kwargs)"""
_MOST_THREADS = 256
_CHEAP = (
    *(f"compile:backend={backend}" for backend in _BACKENDS[:-1]),
    "compile:backend=aot_eager:dynamic=true",
    "compile:codegen=triton",
)
_SLOW = (
    "compile",
    "compile:dynamic=true",
    "compile:freezing=true",
    "compile:cpp_wrapper=true",
    # Three threads divide few sizes evenly.
    "compile:threads=3",
    "compile:cache=warm",
    "compile:codegen=triton:dynamic=true",
)
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _code(capture: Capture) -> str:
    options = capture.options
    module, _, function = options.get("backend", "").rpartition(".")
    given = {
        name: options[name] for name in options if name in _ARGUMENTS and not (module and name == "backend")
    }
    config = {"cpp_wrapper": options["cpp_wrapper"]} if "cpp_wrapper" in options else None
    backend = ", backend=backend" if module else ""
    return lines(
        module and f"from {module} import {function} as backend",
        any(map(options.get, _GLOBAL)) and "import torch._inductor.config",
        options.get("freezing") and "torch._inductor.config.freezing = True",
        "threads" in options and f"torch.set_num_threads({options['threads']})\n{_SMALL_CHUNKS}",
        "cache" in options and _CACHING,
        case_settings.code(capture.case),
        f"model = torch.compile(model{backend}{source.keywords(**given, options=config)})",
    )


def _runner_code(capture: Capture) -> str:
    """The compiled module's own names for the buffers have a prefix."""
    recompiles = "cache" in capture.options
    if not (recompiles or (capture.reads_buffers and source.has_buffers(capture))):
        return ""
    return lines(
        "compiled = model",
        _RECOMPILING if recompiles else "model = lambda *args, **kwargs: compiled(*args, **kwargs)",
        "model.named_buffers = compiled._orig_mod.named_buffers",
    )


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    with inductor.in_this_process(), inductor.restoring_settings(), dynamo.recompile_limit(_MOST_GRAPHS):
        yield


def _option_settings(options: Mapping[str, Any]) -> Context:
    return triton_codegen.interpreting() if "codegen" in options else contextlib.nullcontext()


def _preamble(options: Mapping[str, Any], mismatch: Mismatch, is_same: Callable[..., bool]) -> str:
    if "device" in options:
        return f'torch.set_default_device("{options["device"]}")'
    return triton_codegen.preamble(mismatch, is_same) if "codegen" in options else ""


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    if phase is Phase.CONVERT:
        # Graphs are cached on the code, so those of another path or model would be used again.
        torch.compiler.reset()
        # On disk too, where a graph for other inputs would keep a reduced case failing.
        dynamo.forget_cached_graphs()
        capture.notes["cache hits"] = inductor.cache_hits()
    graphs = dynamo.graphs_compiled()
    captured, breaks, limits = (
        dynamo.operators_captured(),
        dynamo.graph_breaks(),
        dynamo.recompile_limits_reached(),
    )
    try:
        yield
    except Exception as error:
        if capture.options.get("fullgraph") and dynamo.is_graph_break(error):
            raise FULLGRAPH.refusal(error_text.describe(error).line[:200]) from error
        if "codegen" in capture.options and triton_codegen.needs_a_gpu(error):
            raise triton_codegen.GAP.refusal("autotuning times its kernels on a GPU") from error
        raise
    if phase is Phase.CALL:
        # After some errors of a backend, Dynamo runs in eager what it has captured.
        taken = dynamo.operators_captured() - captured if dynamo.graphs_compiled() > graphs else 0
        capture.notes.setdefault("first call", (taken, dynamo.graph_breaks() - breaks))
        if dynamo.recompile_limits_reached() > limits:
            raise RECOMPILE_LIMIT.refusal()


def _share(compiled: Any, capture: Capture) -> tuple[int, int]:
    """Of the example call. Without a graph break, what was captured is all that there is."""
    # Where every call has raised, none has left a note.
    captured, breaks = capture.notes.get("first call", (0, 0))
    if breaks:
        capture.counts[GRAPH_BREAKS] = breaks
    return captured, max(captured, _eager_operators(capture)) if breaks or not captured else captured


def _eager_operators(capture: Capture) -> int:
    results = []

    class Count(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            results.append(bool(trees.tensors(result)))
            return result

    list(Observer(capture.case, gradients=False, around=Count).observe(capture.case.model(), [0]))
    return sum(results)


def _has_own_generator(capture: Capture) -> bool:
    is_eager = capture.options.get("backend") in ("eager", "aot_eager")
    return not (is_eager or dynamo.draws_as_eager())


def _eager_draws(capture: Capture) -> Context | None:
    is_torchs = capture.options.get("backend", "inductor") in _BACKENDS
    return dynamo.drawing_as_eager() if is_torchs and _has_own_generator(capture) else None


def _audit(compiled: Any, capture: Capture) -> None:
    if "cache" in capture.options and inductor.cache_hits() == capture.notes["cache hits"]:
        raise NOTHING_CACHED.refusal()
    # Another's backend has promised nothing about strides.
    if capture.options.get("backend", "inductor") in _BACKENDS:
        strides.audit(compiled, capture)
    if "codegen" in capture.options and not triton_codegen.launched:
        raise triton_codegen.NO_KERNEL.refusal()


def _probe(options: Mapping[str, Any]) -> str | None:
    backend = options.get("backend", "inductor")
    backends.set_up(backend)
    if "device" in options and "codegen" in options:
        return "on a GPU, Inductor writes Triton kernels anyway. Leave out codegen."
    if "device" in options and not torch.cuda.is_available():
        return f"torch {torch.__version__} sees no GPU. Without one, use compile:codegen=triton."
    if "." in backend:
        try:
            found = pkgutil.resolve_name(":".join(backend.rsplit(".", 1)))
        except Exception as error:
            return f"the backend {backend} does not import: {error}. Install its package, or set PYTHONPATH."
        return None if callable(found) else f"the backend {backend} is not a function"
    if backend not in (known := torch.compiler.list_backends(exclude_tags=())):
        return f"torch has no backend {backend!r}. Install it, or name one of {', '.join(known)}."
    if backend != "inductor":
        misfit = next((name for name in STAGE.diagnosis.own_options if name in options), None)
        return misfit and f"the option {misfit} is only for the backend inductor"
    if "codegen" in options:
        misfit = next((name for name in _TUNING if name in options), None)
        return f"codegen=triton takes no option {misfit}" if misfit else triton_codegen.why_unavailable()
    if "mode" in options and "cpp_wrapper" in options:
        return "torch.compile takes no mode beside cpp_wrapper"
    if not 1 <= options.get("threads", 1) <= _MOST_THREADS:
        return f"threads must be from 1 to {_MOST_THREADS}"
    if "cache" in options and (reason := inductor.why_no_caches()):
        return reason
    return inductor.why_no_compiler()


def _culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    """Blame has already found the plainest backend that fails."""
    backend = options.get("backend", "inductor")
    if backend == "inductor":
        yield from bisector.in_inductor(fails, "triton interpreter" if "codegen" in options else "inductor")
    elif backend == "aot_eager_decomp_partition":
        yield from list(bisector.in_decompositions(fails)) or ["partitioner"]
    else:
        yield {"eager": "dynamo", "aot_eager": "aot_autograd"}.get(backend, backend)


def _tables(options: Mapping[str, Any]) -> tuple[Table, ...]:
    by_backend = {
        "aot_eager": (tables.CORE_ATEN,),
        "aot_eager_decomp_partition": (tables.CORE_ATEN, inductor_tables.DECOMPOSITIONS),
        "inductor": inductor_tables.ALL,
    }
    return by_backend.get(options.get("backend", "inductor"), ())


def _warm_up(options: Mapping[str, Any]) -> None:
    # Workers could not use CUDA if their parent had.
    if "device" in options or ("codegen" in options and triton_codegen.why_unavailable()):
        return
    model, inputs = warm.model()
    backend = options.get("backend", "inductor")
    # A user's own backend may do anything.
    if not backend.startswith(("inductor", "aot_eager")) or "." in backend:
        backend = "eager"
    if backend == "inductor" and not inductor.why_no_compiler():
        inductor.probe_cpu()
    wrapper: Any = {"cpp_wrapper": True} if options.get("cpp_wrapper") else None
    with inductor.in_this_process(), compat_export.size_guards_in_python(), _option_settings(options):
        torch.compile(model, backend=backend, dynamic=True, options=wrapper)(*inputs)
    torch.compiler.reset()


STAGE: Stage = Stage(
    "compile",
    MODULE,
    "compiled",
    options={
        "backend": str,
        "dynamic": bool,
        "fullgraph": bool,
        "mode": _MODES,
        "freezing": bool,
        "cpp_wrapper": bool,
        "threads": int,
        "cache": ("warm",),
        "codegen": ("triton",),
        "device": ("cuda",),
    },
    simpler=tuple(f"backend={backend}" for backend in _BACKENDS),
    own_options=(*_TUNING, "codegen"),
    # Not Inductor: a user's module changes that for the whole process, by registering a pass or a lowering.
    upstream=("backend=eager", "backend=aot_eager"),
    preamble=_preamble,
    culprit=_culprit,
    tables=_tables,
    groups={
        "maintained": (*_CHEAP, "compile:backend=eager:fullgraph=true", *_SLOW),
        "maintained-cheap": _CHEAP,
        own_operators.GROUP: "compile:backend=aot_eager:dynamic=true",
    },
    code=_code,
    runner_code=_runner_code,
    probe_options=_probe,
    other_packages=("setuptools",),
    imports=("torch._dynamo",),
    settings=_settings,
    option_settings=_option_settings,
    case_settings=case_settings.restoring,
    setting_choices=case_settings.for_compile,
    eager_device=lambda options: options.get("device"),
    watch=_watch,
    freezes=lambda options: options.get("freezing", False),
    share=_share,
    audit=_audit,
    skips_half_casts=lambda capture: capture.options.get("backend", "inductor") == "inductor",
    undefined=WHEN_DECOMPOSED,
    validates_arguments=True,
    eager_draws=_eager_draws,
    own_generator=_has_own_generator,
    idle=NOTHING_COMPILED,
    rules=(
        NOTHING_CACHED,
        case_settings.NO_SUCH_SETTING,
        RECOMPILE_LIMIT,
        FULLGRAPH,
        DOUBLE_BACKWARD,
        STRIDED_VIEW_CHAIN,
        OVERLAPPING_WRITE,
        triton_codegen.GAP,
        triton_codegen.NO_KERNEL,
    ),
    loses=frozenset({Aspect.EXCEPTIONS}),
    cost="slow",
    batch=32,
    # Under Inductor's Python wrapper, cases keep their own graphs and share only the C++ compiler.
    joins=lambda options: options.get("cpp_wrapper") or options.get("backend", "inductor") != "inductor",
    stand_in="codegen=triton",
    # It has the most users, and three layers of its own to get wrong.
    weight=3,
    savings=(
        inductor.skip_graph_caches,
        inductor.skip_logs,
        inductor.collect_less_often,
        inductor.keep_size_guards_in_python,
        kernel_batching.build_kernels_together,
        triton_speed.remember_types,
    ),
    warm_up=_warm_up,
    tags=("dynamo", "foreign"),
)
