"""What the ExecuTorch stages share: lowering, and running on ExecuTorch's runtime."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import pkgutil
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compare.undefined import nan_into
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.compat import tables
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import source, warm
from torchtrip.oracles.stages.export.family import DECOMPOSED, EXPORTED
from torchtrip.oracles.stages.source import PYTREE, lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Aspect, Rule, Stage, Usual

_EXIR = "executorch.exir"
BINDINGS = "executorch.extension.pybindings.portable_lib"
_INITIAL_STATE = "executorch.exir.passes.init_mutable_pass"

TAGS = ("executorch", "foreign", "portable", "few-operators")
# It has few kernels for volumes, and needs an upper bound on each dynamic size.
AVOIDED = (
    *(
        "Conv3d",
        "ConvTranspose3d",
        "InstanceNorm3d",
        "MaxPool3d",
        "AvgPool3d",
        "AdaptiveAvgPool3d",
        "Dropout3d",
    ),
    *("ZeroPad3d", "ConstantPad3d", "ReflectionPad3d", "ReplicationPad3d", "CircularPad3d"),
    *("LocalResponseNorm", "scatter_reduce", "cond", "dynamic-dims"),
)

INPUT_LAYOUT = Rule("executorch-input-layout", "ExecuTorch takes only contiguous and channels-last inputs")
RULES = (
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
        "this build of the runtime has no kernel for the operator, or says that it has none for this form",
        r"kernel '[^']+' not found|Missing operator: |Unhandled dtype \w+ for"
        r"|Only [^\n]+ supported for now|Convolution Backward not supported yet",
    ),
)


# ExecuTorch looks for its own flatc on PATH, where it is not unless the environment is activated.
SETUP = """import os
import executorch.data.bin
os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))"""
# From a file, as users do: the runtime then frees what it has read, which stays alive in a buffer of bytes.
# The method reads the program's memory, and does not keep it alive.
_LOADING = """import tempfile
from executorch.runtime import Runtime
file = tempfile.NamedTemporaryFile(suffix=".pte")
file.write(model.buffer)
file.flush()
program = Runtime.get().load_program(file.name)
method = program.load_method("forward")"""
_USUAL = Usual(
    {
        "load_code": lines(
            "from executorch.runtime import Runtime",
            "program = Runtime.get().load_program(model.buffer)",
            'method = program.load_method("forward")',
        ),
        "runner_code": "",
    },
    "method.execute(args)",
)


# The portable kernel keeps the NaN, as NumPy does, and eager's own 0 is disputed.
UNDEFINED = (nan_into("sign sgn"),)


def stage(name: str, partitioner: str = "", **fields: Any) -> Stage:
    """`partitioner` is the import path of a delegate's partitioner."""
    shared: dict[str, Any] = {
        "setup_code": SETUP,
        "code": functools.partial(_code, partitioner=partitioner),
        "load_code": _LOADING,
        "runner_code": _runner_code,
        "usual": _USUAL,
        "watch": _watch,
        "probe": probe,
        "packages": "executorch",
        "imports": (_EXIR, _INITIAL_STATE, *filter(None, [partitioner.rpartition(".")[0]])),
        "rules": RULES,
        "loses": DECOMPOSED | {Aspect.STRUCTURE, Aspect.MUTATION, Aspect.RANDOM},
        "needs_bounds": True,
        "undefined": UNDEFINED,
        "warm_up": lambda options: _warm_up(partitioner),
        "graph": _graph,
        "tables": lambda options: tables.DECOMPOSED,
        "tags": TAGS,
        "avoid": AVOIDED,
        "own_cases": True,
        "groups": dict.fromkeys(("export-all", "maintained"), f"export+{name}"),
    }
    return Stage(name, EXPORTED, "executorch", **shared | fields)


def probe() -> str | None:
    return compat_export.why_not_importable(BINDINGS)


def _warm_up(partitioner: str) -> None:
    """A delegate's passes export the patterns that they look for, which takes XNNPACK ten seconds."""
    partitioners = [pkgutil.resolve_name(partitioner)()] if partitioner else []
    exir = importlib.import_module(_EXIR)
    exir.to_edge_transform_and_lower(warm.exported(), partitioner=partitioners).to_executorch()


@functools.cache
def _keep_to_one_thread() -> None:
    importlib.import_module(BINDINGS)._unsafe_reset_threadpool(1)


def _code(capture: Capture, partitioner: str) -> str:
    example = capture.calls[capture.example_index]
    if not all(map(_has_plain_layout, trees.tensors((example.args, example.kwargs)))):
        raise INPUT_LAYOUT.refusal()
    module, _, name = partitioner.rpartition(".")
    # Without this pass, a buffer that the model writes to starts with garbage, as documented.
    has_state = source.has_buffers(capture)
    config = 'ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])' if has_state else ""
    return lines(
        f"from {_EXIR} import {'ExecutorchBackendConfig, ' if has_state else ''}to_edge_transform_and_lower",
        has_state and f"from {_INITIAL_STATE} import InitializedMutableBufferPass",
        name and f"from {module} import {name}",
        f"model = to_edge_transform_and_lower(model{f', partitioner=[{name}()]' if name else ''})",
        f"model = model.to_executorch({config})",
    )


def _runner_code(capture: Capture) -> str:
    """The inputs that the model writes to are returned too, ahead of its own outputs."""
    return lines(
        PYTREE,
        "count = len(model.exported_program().graph_signature.user_outputs)",
        "def model(*args, **kwargs):",
        f"    inputs = [x.detach() if torch.is_tensor(x) else x for x in {source.leaves(capture)}]",
        "    return method.execute(inputs)[-count:]",
    )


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


def _watch(capture: Capture, phase: Phase) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if phase is Phase.CONVERT else explaining_errors()


@contextlib.contextmanager
def explaining_errors() -> Iterator[None]:
    """The runtime raises only a number, and logs the reason."""
    _keep_to_one_thread()
    log = _Tee()
    try:
        with contextlib.redirect_stderr(log):
            yield
    except RuntimeError as error:
        logged = [_PREAMBLE.sub("", s) for s in log.getvalue().split("\n") if not _CHATTER.search(s)]
        if not any(logged):
            raise
        raise RuntimeError("\n".join((*filter(None, logged), str(error)))) from None


def _graph(lowered: Any) -> str:
    """With the operators inside each delegate."""
    backend = importlib.import_module("executorch.exir.backend.utils")
    return str(backend.format_delegated_graph(lowered.exported_program().graph_module))
