"""A stand-in for a faulty backend: eager with one planted fault. It is quick, and the same on every torch."""

import json
import textwrap

import pytest
import torch

from torchtrip.oracles.diagnose.recording import record
from torchtrip.oracles.eager.case import load_case


class Fault(torch.overrides.TorchFunctionMode):
    """Adds one to the result of an operator, wherever `when(args, kwargs)` holds."""

    def __init__(self, name, when):
        super().__init__()
        self.name, self.when = name, when

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        hit = getattr(function, "__name__", "").strip("_") == self.name and self.when(args, kwargs)
        result = function(*args, **kwargs)
        return result.add_(1) if hit else result


def tensors(value):
    if isinstance(value, torch.Tensor):
        return [value.detach().clone()]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for item in items for tensor in tensors(item)]


def observe(case, faults):
    model, seen = case.model(), []
    for call in case.calls():
        for fault in faults:
            fault.__enter__()
        try:
            result = model(*call.args, **call.kwargs)
        finally:
            for fault in reversed(faults):
                fault.__exit__(None, None, None)
        seen += tensors([result, call.args])
    return seen


class Backend:
    """A predicate: whether the case gives other results with the faults than without."""

    def __init__(self, *faults):
        self.faults = faults

    def __or__(self, other):
        return Backend(*self.faults, *other.faults)

    def __call__(self, source):
        try:
            with load_case(source) as case:
                pairs = zip(observe(case, ()), observe(case, self.faults), strict=True)
                return not all(torch.allclose(a, b, equal_nan=True) for a, b in pairs)
        except Exception:
            return False


@pytest.fixture(scope="session")
def faulty():
    return lambda name, when=lambda args, kwargs: True: Backend(Fault(name, when))


@pytest.fixture(scope="session")
def recorder():
    def ask(request):
        try:
            return json.loads(json.dumps(record(request)))
        except Exception:
            return None

    return ask


@pytest.fixture(scope="session")
def case():
    """Writes a case file around the body of `forward`."""

    def write(body, inputs="torch.randn(3, 4)", parameters="x", init="", before=""):
        def block(text, depth):
            return textwrap.indent(textwrap.dedent(text).strip("\n"), " " * depth)

        constructor = f"    def __init__(self):\n        super().__init__()\n{block(init, 8)}\n\n" * bool(
            init
        )
        return (
            f"import torch\n{block(before, 0)}\n\nclass Model(torch.nn.Module):\n{constructor}"
            f"    def forward(self, {parameters}):\n{block(body, 8)}\n\n"
            f"def get_inputs():\n    return [{inputs}]\n"
        )

    return write
