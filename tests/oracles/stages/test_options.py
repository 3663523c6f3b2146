"""Each option changes what runs."""

import sys
import types
import uuid

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import explain
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.conversion import Conversion
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.compile import inductor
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
        ("compile:threads=0", "from 1 to"),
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


@pytest.fixture
def generated(judge, monkeypatch):
    """The source that Inductor writes for a case that passes on a path."""

    def run(text, path):
        written = []
        monkeypatch.setattr("torch._inductor.graph.GraphLowering.save_output_code", written.append)
        result = judge(text, path)
        assert result.verdict is Verdict.PASS, result.detail
        return "\n".join(written)

    return run


def test_freezing_folds_a_constant_into_the_weights_of_a_case_with_gradients(source, generated):
    text = source(
        "return self.conv(x) * 3.25", "torch.randn(1, 2, 6, 6)", init="self.conv = torch.nn.Conv2d(2, 3, 3)"
    )
    frozen = generated(text, "compile:freezing=true")
    assert "_frozen_param" in frozen and "3.25" not in frozen
    assert not torch._inductor.config.freezing
    plain = generated(text, "compile:freezing=false")
    assert "_frozen_param" not in plain and "3.25" in plain


def test_a_frozen_model_is_not_held_to_later_weights(source, judge):
    text = source(
        "return x * self.gain", *["torch.ones(2)"] * 2, init="self.gain = torch.nn.Parameter(torch.ones(2))"
    )
    text += "def before_call(model, index):\n    model.gain.detach().fill_(index + 2)\n"
    assert judge(text, "compile:freezing=true").verdict is Verdict.PASS


def test_cpp_wrapper_calls_the_kernels_from_cpp(source, generated):
    assert "inductor_entry_impl" in generated(source("return x.sin()"), "compile:cpp_wrapper=true")


def test_a_mode_reaches_inductors_settings(source, judge, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "torch._inductor.graph.GraphLowering.save_output_code",
        lambda code: seen.append(torch._inductor.config.max_autotune),
    )
    for path in ("compile", "compile:mode=max-autotune"):
        judge(source("return x.sin()"), path)
    assert (seen[0], seen[-1]) == (False, True)


def converted(text, path):
    """The variables that the path's code leaves."""
    if reason := registry.why_unavailable(path):
        pytest.skip(reason)
    with load_case(text) as case:
        conversion = Conversion(Reference(case), path, registry.resolve(path))
        capture = conversion.start()
        assert callable(conversion.convert(capture))
    return capture.names


@pytest.mark.parametrize("stage", ["export+onnx", "onnx-legacy"])
@pytest.mark.parametrize(
    ("level", "name"), [("none", "ORT_DISABLE_ALL"), ("extended", "ORT_ENABLE_EXTENDED")]
)
def test_the_level_reaches_the_session(source, stage, level, name):
    session = converted(source("return x.sin()"), f"{stage}:level={level}")["session"]
    assert session.get_session_options().graph_optimization_level.name == name


def test_the_legacy_exporter_writes_the_opset(source):
    if reason := registry.why_unavailable("onnx-legacy"):
        pytest.skip(reason)
    with load_case(source("return x.sin()")) as case:
        assert '"" : 13' in explain.graph(Reference(case), "onnx-legacy:opset=13")


@pytest.mark.parametrize("per_channel", [True, False])
def test_per_channel_reaches_the_quantizer(source, per_channel):
    text = source("return self.linear(x)", "torch.randn(3, 4)", init="self.linear = torch.nn.Linear(4, 8)")
    quantized = converted(text, f"export+quantize:per_channel={per_channel}")["eager"]
    assert ("dequantize_per_channel" in quantized.code) == per_channel


def test_threads_give_a_small_reduction_a_parallel_loop(source, generated):
    text, before = source("return x.sin().sum()", "torch.randn(7, 33)"), torch.get_num_threads()
    assert "#pragma omp parallel" in generated(text, "compile:threads=3")
    assert torch.get_num_threads() == before
    assert "#pragma omp parallel" not in generated(text, "compile:threads=1")


def test_a_warm_cache_serves_the_later_runs(source, judge):
    hits = inductor.cache_hits()
    assert judge(source("return x.sin()"), "compile").verdict is Verdict.PASS
    assert inductor.cache_hits() == hits
    assert judge(source("return x.sin()"), "compile:cache=warm").verdict is Verdict.PASS
    assert inductor.cache_hits() > hits


def test_a_key_that_misses_a_change_between_calls_is_a_finding(source, judge, monkeypatch):
    text = source("return x * GAIN[0]", *["torch.ones(4)"] * 2, top="GAIN = [2]")
    text += "def before_call(model, index):\n    GAIN[0] = index + 2\n"
    assert judge(text, "compile:cache=warm").verdict is Verdict.PASS
    key = f"f{uuid.uuid4().hex}", []
    monkeypatch.setattr("torch._inductor.codecache.compiled_fx_graph_hash", lambda *args, **kwargs: key)
    assert judge(text, "compile:cache=warm").kind is Kind.VALUE
