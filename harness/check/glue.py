"""Small models that only pass values around, so that a failure is in a stage's glue, not its backend."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind

_CASE = """\
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {init}

    def forward(self, {parameters}):
{body}


def call(*args, **kwargs):
    return args, kwargs


def get_calls():
    new = lambda *sizes: torch.randn(sizes or (2, 3))
    return [{calls}]
"""
_DTYPE = "Keep each tensor's dtype on the way in and out, or refuse this one with a Rule."
# These say what is missing from `loses`, whichever model shows them.
_ASPECTS = {
    Kind.MUTATION: "MUTATION",
    Kind.STATE: "STATE",
    Kind.ALIASING: "ALIASING",
    Kind.GRADIENT: "GRADIENT",
    Kind.MISSING_EXCEPTION: "EXCEPTIONS",
}


@dataclass(frozen=True)
class Probe:
    name: str
    advice: str
    body: str = "return x * 2 + 1"
    # The arguments of each call.
    calls: tuple[str, ...] = ("new()",)
    parameters: str = "x"
    init: str = ""

    @property
    def source(self) -> str:
        calls = ", ".join(f"call({arguments})" for arguments in self.calls)
        body = textwrap.indent(self.body, " " * 8)
        return _CASE.format(init=self.init, parameters=self.parameters, body=body, calls=calls)

    def advice_on(self, finding: Result) -> str:
        if finding.kind in _ASPECTS:
            return f"If the backend does not keep this, add Aspect.{_ASPECTS[finding.kind]} to `loses`."
        if finding.kind is Kind.STRUCTURE:
            return "Return what eager does, or else just its tensors, with Aspect.STRUCTURE in `loses`."
        return self.advice


PROBES = (
    Probe("several calls", "Run on each call's own inputs, not on the example's.", calls=("new()",) * 3),
    Probe(
        "several inputs",
        "Pass the inputs in the order of forward's parameters, not in that of their names or their use.",
        "return b * 3 - a + c * 5",
        ("new(), new(), new()",),
        "c, a, b",
    ),
    Probe(
        "keywords",
        "Pass the keywords too, in the example's order, whichever order a call has.",
        "return x + y * 3 - z",
        ("new(), z=new(), y=new()", "new(), y=new(), z=new()"),
        "x, y, *, z",
    ),
    Probe(
        "nested inputs",
        "Flatten lists, tuples and dicts, as torch.utils._pytree.tree_leaves does.",
        'return x[0] + x[1]["b"] * 3 - x[1]["a"]',
        ('[new(), {"b": new(), "a": new()}]',),
    ),
    Probe(
        "Python values as inputs",
        "An exported program has a placeholder for each number, string and None, though it has pinned them.",
        "return x * count + y * scale if flag and mask is None else x",
        ("new(), 3, None, 1.5, True, new()",),
        "x, count, mask, scale, flag, y",
    ),
    Probe(
        "an unused input",
        "The converter may drop an input that is not used. Pass the others by name.",
        "return y * 2",
        ("new(), new()",),
        "x, y",
    ),
    Probe(
        "nested outputs",
        "Return every output, in the order in which forward has them.",
        'return x + 1, {"b": x * 2, "a": [x * 3, x * 5]}',
    ),
    Probe("Python values as outputs", "Do not make tensors of them.", "return x + 1, 3, None, x * 2"),
    Probe(
        "a repeated output",
        "The converter may merge equal outputs, or drop one that is an input. Return each.",
        "y = x * 2\nreturn y, x, y",
    ),
    Probe(
        "0-d tensors",
        "Keep the rank of a scalar: numpy.ascontiguousarray gives it a dimension.",
        calls=("torch.tensor(1.5)",),
    ),
    Probe("empty tensors", "Pass them on, or refuse them with a Rule.", calls=("new(0, 3)",)),
    Probe(
        "new sizes",
        "Convert with the program's dynamic sizes, or refuse other sizes with a Rule.",
        calls=("new(2, 3)", "new(5, 3)"),
    ),
    Probe(
        "strides",
        "Make each input dense, or pass on its strides and its offset.",
        "return x * 2 + y - z",
        ("new(3, 2).t(), new(2, 7)[:, 1::2], new(3).expand(2, 3)",),
        "x, y, z",
    ),
    Probe("int64", _DTYPE, calls=("torch.arange(6)",)),
    Probe("bool", _DTYPE, "return torch.logical_not(x)", ("new() > 0",)),
    *(Probe(name, _DTYPE, "return x + x", (f"new().to(torch.{name})",)) for name in ("float16", "bfloat16")),
    Probe("float64", _DTYPE, calls=("new().double() / 3",)),
    Probe("an input that requires grad", "Detach each input.", calls=("new().requires_grad_()",)),
    Probe(
        "a write to an input",
        "A functional program returns the inputs that it writes to, ahead of its outputs. Leave those out.",
        "x.add_(1)\nreturn x * 2",
    ),
    Probe(
        "a write to a buffer",
        "Keep buffers between calls, or add Aspect.STATE to `loses`. Return none as an output.",
        "self.total.add_(x)\nreturn self.total * 2",
        init='self.register_buffer("total", torch.ones(2, 3))',
    ),
)
