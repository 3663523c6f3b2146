"""`executorch`, on the portable kernels, and `xnnpack`, which delegates what it can."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages.export import guards
from torchtrip.oracles.stages.export.export import DECOMPOSED, EXPORTED
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unloadable, Unsupported

_EXIR = "executorch.exir"
_RUNTIME = "executorch.runtime"
_PARTITIONER = "executorch.backends.xnnpack.partition.xnnpack_partitioner"
_INITIAL_STATE = "executorch.exir.passes.init_mutable_pass"

INPUT_LAYOUT = Rule("executorch-input-layout", "ExecuTorch takes only contiguous and channels-last inputs")
_RULES = (
    INPUT_LAYOUT,
    Rule(
        "executorch-not-core-aten",
        "ExecuTorch takes only the Core ATen operators, and this one has no decomposition into them",
        r"is not in Core ATen opset|is not Aten Canonical",
    ),
    Rule(
        "executorch-input-type",
        "the runtime's Python binding takes no float or string as an input",
        r"Unsupported python type <class '(float|str)'>",
    ),
    Rule(
        "executorch-dtype",
        "the Edge dialect lists the dtypes that each operator takes, and these are not among them",
        r"These operators are taking Tensor inputs with mismatched dtypes",
    ),
    Rule(
        "executorch-no-kernel",
        "this build of the runtime has no kernel for the operator, or none for this dtype",
        r"kernel '[^']+' not found|Missing operator: |Unhandled dtype \w+ for",
    ),
)


def _lower(program: Any, capture: Capture, delegate: bool) -> Any:
    example = capture.example()
    for leaf in compat_export.leaves((example.args, example.kwargs)):
        if isinstance(leaf, torch.Tensor) and not _has_plain_layout(leaf):
            raise Unsupported(INPUT_LAYOUT)
    compat_export.find_flatc()
    exir = importlib.import_module(_EXIR)
    partitioners = [importlib.import_module(_PARTITIONER).XnnpackPartitioner()] if delegate else []
    # Without this pass, a buffer that the model writes to starts with garbage, as documented.
    initial_state = importlib.import_module(_INITIAL_STATE).InitializedMutableBufferPass([""])
    edge = exir.to_edge_transform_and_lower(program, partitioner=partitioners)
    return edge.to_executorch(exir.ExecutorchBackendConfig(passes=[initial_state]))


def _has_plain_layout(tensor: torch.Tensor) -> bool:
    dense = tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)
    return dense and 0 not in tensor.stride()


class _Tee(io.StringIO):
    """Passes text on at once, since the runtime may be about to abort."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = sys.stderr

    def write(self, text: str) -> int:
        self._stream.write(text)
        self._stream.flush()
        return super().write(text)


# The place in the source, and the words that make a check of the arguments read like an internal assert.
_PREAMBLE = re.compile(r"^\[[^\]]*\] (Check failed )?")
# What the runtime logs in passing, before and after the cause.
_CHATTER = re.compile(r"InternalConsistency verification|cpuinfo|threadpool", re.IGNORECASE)


@contextlib.contextmanager
def _with_logged_cause() -> Iterator[None]:
    """The runtime raises only a number, and logs the reason."""
    log = _Tee()
    try:
        with contextlib.redirect_stderr(log):
            yield
    except RuntimeError as error:
        lines = [_PREAMBLE.sub("", s) for s in log.getvalue().split("\n") if not _CHATTER.search(s)]
        if not any(lines):
            raise
        raise RuntimeError("\n".join((*filter(None, lines), str(error)))) from None


def _runner(lowered: Any, capture: Capture) -> Callable[..., Any]:
    runtime = importlib.import_module(_RUNTIME).Runtime.get()
    compat_export.keep_executorch_on_one_thread()
    try:
        with _with_logged_cause():
            program = runtime.load_program(lowered.buffer)
            method = program.load_method("forward")
    except Exception as error:
        raise Unloadable from error
    # The inputs that the model writes to are returned too, ahead of its own outputs.
    count = len(lowered.exported_program().graph_signature.user_outputs)

    def run(*args: Any, **kwargs: Any) -> Any:
        leaves = compat_export.leaves((args, kwargs))
        with _with_logged_cause():
            return method.execute([x.detach() if isinstance(x, torch.Tensor) else x for x in leaves])[-count:]

    # The method reads the program's memory, and does not keep it alive.
    vars(run)["program"] = program
    return guards.guarded(run, capture)


def _graph(lowered: Any) -> str:
    """With the operators inside each delegate."""
    backend = importlib.import_module("executorch.exir.backend.utils")
    return str(backend.format_delegated_graph(lowered.exported_program().graph_module))


_RUNNER_CODE = """from executorch.runtime import Runtime
from torch.utils._pytree import tree_leaves
program = Runtime.get().load_program(model.buffer)
method = program.load_method("forward")
count = len(model.exported_program().graph_signature.user_outputs)
model = lambda *args, **kwargs: method.execute(tree_leaves((args, kwargs)))[-count:]"""


def _stage(name: str, delegate: bool, **options: Any) -> Stage:
    modules = (_EXIR, _INITIAL_STATE, *([_PARTITIONER] if delegate else []))
    lines = [
        "import os, sysconfig",
        'os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # for flatc',
        "from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower",
        f"from {_INITIAL_STATE} import InitializedMutableBufferPass",
        *([f"from {_PARTITIONER} import XnnpackPartitioner"] if delegate else []),
        f"model = to_edge_transform_and_lower(model{', partitioner=[XnnpackPartitioner()]' * delegate})",
        'model = model.to_executorch(ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])]))',
    ]
    return Stage(
        name,
        EXPORTED,
        "executorch",
        functools.partial(_lower, delegate=delegate),
        _runner,
        probe=lambda: compat_export.why_not_importable(
            *modules, compat_export.EXECUTORCH, extra="executorch"
        ),
        rules=_RULES,
        loses=DECOMPOSED | {Aspect.STRUCTURE, Aspect.MUTATION},
        imports=modules,
        needs_bounds=True,
        code="\n".join(lines),
        runner_code=_RUNNER_CODE,
        graph=_graph,
        **options,
    )


STAGES = (
    _stage("executorch", False, simpler=("decompose",)),
    _stage("xnnpack", True, simpler=("decompose", "executorch")),
)
