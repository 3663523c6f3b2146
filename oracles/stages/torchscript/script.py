"""`script`, and the stages that keep a TorchScript module as it is: `save`, `nnc` and `onednn`."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import graphs
from torchtrip.oracles.stages.torchscript.trace import calling_as_traced
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unloadable, Unsupported

OVERLOADED_FORWARD = Rule(
    "script-overloaded-forward",
    "a module whose forward is overloaded, such as nn.LSTM, can be scripted only inside another module",
)
_SCRIPT_RULES = (
    Rule(
        "script-syntax",
        "TorchScript is a subset of Python, and this construct is not in it",
        r"^(UnsupportedNodeError|NotSupportedError): ",
    ),
    Rule(
        "script-unannotated-argument",
        "TorchScript takes a parameter with no annotation to be a tensor; annotate it",
        r"Inferred '\w+' to be of type 'Tensor' because it was not annotated"
        r"|Expected a default value of type Tensor \(inferred\)",
    ),
    Rule(
        "script-static-types",
        "TorchScript gives each variable, container and function one static type",
        r"^RuntimeError: \s*(Variable '[^']+' previously ha[sd] type|Type mismatch: \S+ is set to type"
        r"|Return value was annotated as having type|Previous return statement returned a value of type"
        r"|Wrong type for attribute assignment|if-expression's true branch has type"
        r"|\S+ is not defined in the (true|false) branch|Variable '[^']+' is annotated with type)",
    ),
    Rule(
        "script-no-such-operator",
        "this function or method has no TorchScript counterpart",
        r"^RuntimeError: \s*(Unknown builtin op: |Python builtin <[^\n]*> is currently not supported"
        r"|'(Tensor|int|float|bool|str|List|Dict|Tuple)[^'\n]*' object has no attribute or method)",
    ),
    Rule(
        "script-schema",
        "TorchScript resolves a call against the operator's schemas, which take fewer forms than Python does",
        r"^RuntimeError: \s*(Arguments for call are not valid|(\w+::)?\w+[.\w]*\([^\n]*\) -> [^\n]*:\n"
        r"(Expected a value of type|Argument \w+ not provided"
        r"|Keyword argument \w+ unknown|Expected at most)|too many values to unpack: need)",
    ),
    Rule(
        "script-module-index",
        "a ModuleList or ModuleDict takes only a literal index unless an interface annotates the result",
        r"Expected integer literal for index|Unable to extract string literal index",
    ),
    Rule(
        "script-python-global",
        "TorchScript cannot read a global or closed-over Python value; make it an attribute or an argument",
        r"python value of type '\w+' cannot be used as a value",
    ),
    Rule(
        "script-no-source",
        "TorchScript compiles source code, and this class has generated methods that have none",
        r"OSError: (Failed to get source for|Can't get source for) <(function|class) "
        r"|OSError: could not get source code",
    ),
    OVERLOADED_FORWARD,
    Rule(
        "script-attribute-type",
        "this attribute holds a Python object that TorchScript has no type for",
        r"This attribute exists on the Python module, but "
        r"(we failed to convert Python type|it's an unsupported)",
    ),
)
PYTHON_CALL = Rule(
    "save-python-call",
    "a call of Python code, such as a custom autograd function, cannot be saved",
    r"Could not export Python function call",
)
SAVE_OPTIMIZED = Rule(
    "save-after-optimize",
    "saving a module after optimize_for_inference is documented as not guaranteed to work",
)


def _script(model: torch.nn.Module, capture: Capture) -> Any:
    try:
        scripted = torch.jit.script(model)
    except Exception:
        jit.forget_module_types()
        raise
    if jit.has_overloaded_forward(scripted):
        raise Unsupported(OVERLOADED_FORWARD)
    return scripted


@contextlib.contextmanager
def saving_and_loading(capture: Capture) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any(stage.name == "optimize" for stage in capture.stages[: len(capture.artifacts)]):
            raise Unsupported(SAVE_OPTIMIZED) from error
        raise


def _save(module: Any, capture: Capture) -> Any:
    with saving_and_loading(capture):
        buffer = io.BytesIO()
        torch.jit.save(module, buffer)
        return load(buffer.getvalue())


def load(data: bytes) -> Any:
    try:
        return torch.jit.load(io.BytesIO(data))
    except Exception as error:
        raise Unloadable from error


def _own_copy(module: Any, capture: Capture) -> Any:
    jit.forget_optimized_plans(module)
    return module


@contextlib.contextmanager
def _onednn_fusion() -> Iterator[None]:
    before = torch.jit.onednn_fusion_enabled()
    torch.jit.enable_onednn_fusion(True)
    try:
        yield
    finally:
        torch.jit.enable_onednn_fusion(before)


def on_torchscript(name: str, apply: Any, **options: Any) -> Stage:
    """A stage from one TorchScript module to another."""
    return Stage(name, "torchscript", "torchscript", apply, calling_as_traced, graph=graphs.text, **options)


STAGES = (
    Stage(
        "script",
        MODULE,
        "torchscript",
        _script,
        probe=jit.why_no_torchscript,
        rules=_SCRIPT_RULES,
        code="model = torch.jit.script(model)",
        graph=graphs.text,
    ),
    on_torchscript(
        "save",
        _save,
        rules=(PYTHON_CALL, SAVE_OPTIMIZED),
        code="import io\nfile = io.BytesIO()\ntorch.jit.save(model, file)\n"
        "model = torch.jit.load(io.BytesIO(file.getvalue()))",
    ),
    on_torchscript(
        "nnc",
        _own_copy,
        settings=jit.nnc_fusion,
        code="torch._C._jit_override_can_fuse_on_cpu(True)\ntorch._C._jit_set_te_must_use_llvm_cpu(False)",
    ),
    on_torchscript(
        "onednn",
        _own_copy,
        probe=jit.why_no_onednn_fusion,
        settings=_onednn_fusion,
        loses=frozenset({Aspect.GRADIENT}),
        code="torch.jit.enable_onednn_fusion(True)",
    ),
)
