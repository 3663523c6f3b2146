"""`script`: torch.jit.script."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Rule

OVERLOADED_FORWARD = Rule(
    "script-overloaded-forward",
    "a module whose forward is overloaded, such as nn.LSTM, can be scripted only inside another module",
)
# torch.nn is documented to script, so an error in its own source is none of the model's doing.
_OUTSIDE_TORCH_NN = r'\A(?!(?:(?!File ").)*File "[^"]*[/\\]torch[/\\]nn[/\\])'
_RULES = (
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
        _OUTSIDE_TORCH_NN
        + r"RuntimeError: \s*(Variable '[^']+' previously ha[sd] type|Type mismatch: \S+ is set to type"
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
        _OUTSIDE_TORCH_NN
        + r"RuntimeError: \s*(Arguments for call are not valid|(\w+::)?\w+[.\w]*\([^\n]*\) -> [^\n]*:\n"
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


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    try:
        yield
    except Exception:
        if phase is Phase.CONVERT:
            jit.forget_module_types()
        raise
    if phase is Phase.CONVERT and jit.has_overloaded_forward(capture.names["model"]):
        raise OVERLOADED_FORWARD.refusal()


STAGE = family.stage(
    "script",
    takes=MODULE,
    code="model = torch.jit.script(model)",
    watch=_watch,
    rules=_RULES,
    tags="jit",
    groups={"default": "script", "torchscript": "script"},
)
