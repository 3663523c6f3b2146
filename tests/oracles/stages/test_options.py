"""Each option changes what runs."""

import sys
import types

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import explain
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.verdicts import Kind, Verdict

pytestmark = pytest.mark.slow


@pytest.fixture
def backend(monkeypatch):
    """An importable module whose backend `noting` keeps the inputs that it is compiled for."""
    module = types.ModuleType("my_backends")
    module.seen = []
    module.noting = lambda graph, inputs: module.seen.append(inputs) or graph.forward
    module.off_by_one = lambda graph, inputs: lambda *args: [y + 1 for y in graph(*args)]
    monkeypatch.setitem(sys.modules, "my_backends", module)
    return module


def test_a_backend_is_named_by_its_import_path(source, judge, backend):
    assert judge(source("return x.sin()"), "compile:backend=my_backends.off_by_one").kind is Kind.VALUE


@pytest.mark.parametrize("dynamic", [True, False])
def test_dynamic_reaches_the_backend(source, judge, backend, dynamic):
    judge(source("return x.sin()"), f"compile:backend=my_backends.noting:dynamic={dynamic}")
    assert any(isinstance(given, torch.SymInt) for given in backend.seen[0]) == dynamic


def test_fullgraph_takes_no_graph_break(source, judge):
    text = source("y = x.sin()\ntorch._dynamo.graph_break()\nreturn y.cos()")
    assert judge(text, "compile:backend=eager").verdict is Verdict.PASS
    assert judge(text, "compile:backend=eager:fullgraph=true").rule == "compile-fullgraph"


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("compile:backend=aot_eagr", "aot_eager"),
        ("compile:backend=absent.backend", "does not import"),
        ("compile:backend=eager:mode=max-autotune", "only for the backend inductor"),
    ],
)
def test_a_backend_that_cannot_be_used_is_unavailable(path, words):
    assert words in registry.why_unavailable(path)


def test_the_onnx_options_shape_the_file(source):
    if reason := registry.why_unavailable("export+onnx"):
        pytest.skip(reason)
    with load_case(source("return x.sin() * (torch.ones(4) + 2)")) as case:
        plain, optimized = (
            explain.graph(Reference(case), f"export+onnx:opset=21:optimize={flag}")
            for flag in ("false", "true")
        )
    assert '"" : 21' in plain and "Add" in plain and "Add" not in optimized
