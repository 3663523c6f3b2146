"""A finding is blamed on the plainest backend, and the part at fault is named."""

import functools
from pathlib import Path

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose.culprit import culprit
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.compile import inductor_patterns
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.experiment import needed

CASES = Path(__file__).parents[2] / "cases"
aten = torch.ops.aten
on_the_reference = pytest.mark.skipif(
    not torch.__version__.startswith("2.9."), reason="these are bugs of 2.9"
)


@pytest.fixture
def blame(judge):
    def run(text, path):
        result = judge(text, path)
        with load_case(text) as case:
            return result.blamed, culprit(Reference(case), result.blamed, result.mismatch, lambda step: None)

    return run


@pytest.mark.parametrize(("faulty", "found"), [("c", ["c"]), ("ae", []), ("z", None)])
def test_the_one_part_without_which_a_case_passes_is_found(faulty, found):
    assert needed(lambda off: not set(faulty) <= set(off), set, list("abcde")) == found


@pytest.mark.parametrize(
    ("path", "backends"),
    [
        ("compile:backend=eager", []),
        ("compile:freezing=true", ["eager", "aot_eager", "aot_eager_decomp_partition", None]),
        ("compile:backend=aot_eager", ["eager"]),
        ("compile:backend=my.backend", ["eager"]),
    ],
)
def test_the_plainer_backends_lack_inductors_options(path, backends):
    assert paths.plainer(path, registry.resolve(path)[-1].info) == [
        f"compile:backend={name}" if name else "compile" for name in backends
    ]


@pytest.mark.slow
@on_the_reference
@pytest.mark.parametrize(
    ("file", "path", "blamed", "parts"),
    [
        (
            "maintained/compile_property_setter_skipped",
            "compile:backend=aot_eager",
            "compile:backend=eager",
            ["dynamo"],
        ),
        ("maintained/compile_byte_minimum_is_zero", "compile", None, ["inductor", "lowering", "amin"]),
        ("bugs/export_inplace_loses_strides", "export+decompose", None, ["functionalization"]),
        (
            "bugs/onnx_avgpool_divisor_override",
            "export+onnx",
            None,
            ["translation", "aten.avg_pool2d.default"],
        ),
        (
            "hidden/runtime_optimizer_transposed_matvec",
            "export+onnx",
            None,
            ["onnxruntime optimizer", "extended"],
        ),
        (
            "maintained/executorch_half_layer_norm_overflows",
            "export+executorch",
            None,
            ["runtime", "aten.native_layer_norm.default"],
        ),
    ],
)
def test_the_culprit_of_a_real_bug(blame, file, path, blamed, parts):
    stage = paths.Path(path).names[-1]
    assert blame((CASES / f"{file}.py").read_text(), path) == (blamed or path, (stage, *parts))


@pytest.mark.slow
@on_the_reference
def test_a_rewrite_rule_of_the_onnx_exporter_is_named(blame, source):
    _, (_, optimizer, rule) = blame(source("return (x + 1e-9).log()", "torch.zeros(3)"), "export+onnx")
    assert optimizer == "onnxscript optimizer" and "Add" in rule and "anonymous" not in rule


@pytest.mark.slow
@on_the_reference
def test_a_wrong_pattern_of_inductor_is_named(blame, source, monkeypatch):
    family = "joint_graph.pointless_permute_pair"
    (entry,) = (
        r.entry
        for r in inductor_patterns.registered().values()
        if inductor_patterns.family(r.entry) == family
    )

    @functools.wraps(entry.handler)
    def wrong(match, arg, **_):
        match.output_node().replace_all_uses_with(arg)

    monkeypatch.setattr(entry, "handler", wrong)
    text = source("return x.sin().permute(1, 2, 0).permute(1, 2, 0) + 1", "torch.randn(2, 2, 2)")
    assert blame(text, "compile")[1] == ("compile", "inductor", "pattern", family)


@pytest.mark.slow
@on_the_reference
def test_a_wrong_decomposition_is_named(blame, source, monkeypatch):
    real = torch._decomp.decomposition_table[aten.silu.default]
    monkeypatch.setitem(torch._decomp.decomposition_table, aten.silu.default, lambda x: real(x) + 1)
    text = source("return torch.nn.functional.hardswish(torch.nn.functional.silu(x))")
    assert blame(text, "export+decompose")[1] == ("decompose", "decomposition", "aten.silu.default")


@pytest.mark.slow
@on_the_reference
def test_a_file_that_only_the_lenient_evaluator_takes_is_the_exporters_fault(blame, source):
    text = source("return x.scatter_add(0, torch.tensor([1]), x)", "torch.randn(3)")
    assert blame(text, "export+onnx")[1][:2] == ("onnx", "translation")


@pytest.mark.slow
@on_the_reference
def test_the_logarithm_of_a_sigmoid_is_the_exporters_fault(blame, source):
    text = source("return torch.nn.functional.logsigmoid(x)", "torch.tensor([-30.0])")
    assert blame(text, "export+onnx")[1][:2] == ("onnx", "translation")


@pytest.mark.slow
@on_the_reference
def test_a_decomposition_that_no_table_holds_is_not_called_functionalization(blame, source):
    body = "return torch.nn.functional.multi_margin_loss(x, y)"
    text = source(body, "torch.full((1, 2), -1e999), torch.tensor([1])", parameters="x, y")
    assert blame(text, "export+decompose")[1] == (
        "decompose",
        "decomposition",
        "aten.multi_margin_loss.default",
    )


@pytest.mark.slow
@on_the_reference
@pytest.mark.parametrize(
    ("body", "inputs", "part"),
    [
        ("return x.sum()", "torch.randn(3).half()", "type promotion"),
        ("return x.amax([1])", "torch.randn(2, 2).bfloat16()", "type promotion"),
        ("return x.clamp(2.0, 3)", "torch.randn(2)", "type promotion"),
        ("return x.clone().diagonal_scatter(x[0])", "torch.randn(2, 2)", "decomposition"),
        ("return x.any(0)", "torch.randn(())", "translation"),
        ("return x.argwhere()", "torch.tensor(1.0)", "onnxruntime kernel"),
    ],
)
def test_the_step_of_an_onnx_export_is_named(blame, source, body, inputs, part):
    assert blame(source(body, inputs), "export+onnx")[1][:2] == ("onnx", part)


@pytest.mark.slow
@on_the_reference
def test_the_operator_that_is_named_is_one_that_the_exporter_translates(blame, source):
    text = source("return torch.nn.functional.group_norm(x, 2)", "torch.randn(2, 2, 2).bfloat16()")
    assert blame(text, "export+onnx")[1] == ("onnx", "translation", "aten.group_norm.default")


@pytest.mark.slow
@on_the_reference
def test_uninitialized_memory_is_not_blamed(blame, source):
    body = "return torch.empty_like(x).fill_(1) * torch.nn.functional.logsigmoid(x)"
    assert blame(source(body, "torch.full((64,), -30.0)"), "export+onnx")[1][-1] == "aten.log_sigmoid.default"


@pytest.mark.slow
@on_the_reference
def test_a_program_that_cannot_be_written_is_no_fault_of_the_runtime(blame, source, monkeypatch):
    def refuse(self, config=None):
        raise KeyError("planted")

    monkeypatch.setattr("executorch.exir.EdgeProgramManager.to_executorch", refuse)
    found = blame(source("return x.sin()", "torch.randn(2)"), "export+executorch")
    assert found[1][:2] == ("executorch", "to_executorch")
