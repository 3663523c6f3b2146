"""Every rule has a case that shows it, and a twin that it must not excuse."""

import ast
import itertools
import re
import types
from pathlib import Path

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.eager.observe import REPEATS
from torchtrip.oracles.run import rules
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.stages.registry import built_in
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

ROOT = Path(__file__).parents[3]
WITNESSES = {file.stem: file.read_text() for file in sorted(ROOT.glob("tests/cases/witnesses/*.py"))}
STAGES = built_in()
RULES = {row["name"] for row in rules.listed() if row["verdict"] == "unsupported"}


def path_of(name):
    return re.search(r'^PATH = "(.*)"', WITNESSES[name], re.MULTILINE)[1]


def marked(name):
    return pytest.param(
        name,
        marks=[pytest.mark.slow]
        * bool(re.search("xla|onnx|execu|strict|xnnpack|quantize|compile", path_of(name))),
    )


def test_rules_and_witnesses_correspond():
    assert sorted(RULES) == sorted(WITNESSES)


def witness(name):
    only_on = re.search(r'^ONLY_ON = "(.*)"', WITNESSES[name], re.MULTILINE)
    if only_on and not torch.__version__.startswith(only_on[1]):
        pytest.skip("the case shows the limit on another torch")
    return WITNESSES[name].partition("\nTWIN = ")[::2]


@pytest.mark.parametrize("name", map(marked, WITNESSES))
def test_the_witness_shows_its_rule(name, judge):
    result = judge(witness(name)[0], path_of(name))
    assert (result.verdict, result.rule) == (Verdict.UNSUPPORTED, name), result.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rank", "is_transposed", "verdict"),
    [(2, False, Verdict.PASS), (1, False, Verdict.UNSUPPORTED), (2, True, Verdict.UNSUPPORTED)],
)
def test_only_the_forms_that_a_kernel_says_it_lacks_are_excused(judge, rank, is_transposed, verdict):
    ones, zeros, shape = [1] * rank, [0] * rank, [2] * (rank + 2)
    source = f"""
import torch
class Model(torch.nn.Module):
    def forward(self, grad, x, weight):
        options = [2], {ones}, {zeros}, {ones}, {is_transposed}, {zeros}, 1, [True] * 3
        return torch.ops.aten.convolution_backward(grad, x, weight, *options)
def get_inputs():
    return [torch.randn({shape}), torch.randn({shape}), torch.randn([2, 2, *{ones}])]
"""
    result = judge(source, "export+executorch")
    assert result.verdict is verdict and result.rule in (None, "executorch-no-kernel"), result.detail


def wrong_on_the_last_call(stage):
    """Where the model raises, the fault is to return."""

    def runner(artifact, capture):
        model, runs = stage.running.runner(artifact, capture), itertools.count(1)

        def run(*args, **kwargs):
            # With one call it is the last run, which the rules about state could excuse.
            if next(runs) < REPEATS * len(capture.eager):
                return model(*args, **kwargs)
            if capture.eager[-1].error:
                return torch.zeros(())
            return trees.map_tensors(lambda tensor: tensor + 100, model(*args, **kwargs))

        return run

    return stage.changed(runner=runner)


@pytest.mark.parametrize("name", map(marked, WITNESSES))
def test_a_fault_in_the_twin_is_not_excused(name):
    """The twin is the witness after one replacement, which takes the limit out of it."""
    text, replacement = witness(name)
    twin = text.replace(*ast.literal_eval(replacement))
    path = re.search(r'^PATH = "(.*)"', twin, re.MULTILINE)[1]
    if reason := registry.why_unavailable(path):
        pytest.skip(reason)
    *earlier, last = registry.resolve(path)
    with load_case(twin) as case:
        result = run_path(Reference(case), path, [*earlier, wrong_on_the_last_call(last)])
    assert result.rank is Rank.WRONG_RESULT, result.detail


@pytest.mark.parametrize(
    ("body", "is_the_models"),
    [
        ("return x * 2 if len(x[x > 0]) > 1 else x", True),
        ("return x * 2 if x.max().item() > 1 else x", True),
        ("return torch.stack([x for _ in range(int((x > 0).sum()))])", True),
        ("return x * 2 if torch.equal(x, x + 1) else x", True),
        ("return torch.stack([row for row in x[x > 0]])", True),
        ("n = x.max().item()\nreturn torch.nn.functional.pad(x[x > 0][None], (1, 1), 'circular') * n", False),
    ],
)
@pytest.mark.parametrize("path", ["export", pytest.param("export-strict", marks=pytest.mark.slow)])
def test_only_the_models_own_need_of_a_value_is_excused(body, is_the_models, path, source, judge):
    result = judge(source(body, "torch.tensor([1.0, -2.0, 3.0])"), path)
    assert (result.rule == "export-data-dependent") == is_the_models, result.detail


@pytest.mark.slow
def test_a_cpu_tensor_that_one_of_torchs_layers_makes_is_not_the_models(source, judge, monkeypatch):
    def forward(self, x):
        return torch.cat([x, torch.ones(1)])

    in_torch = types.FunctionType(forward.__code__, vars(torch.nn.modules.activation))
    monkeypatch.setattr(torch.nn.Tanh, "forward", in_torch)
    assert (
        judge(source("return self.layer(x)", init="self.layer = torch.nn.Tanh()"), "xla").kind
        is Kind.EXCEPTION
    )
    assert judge(source("return torch.cat([x, torch.ones(1)])"), "xla").rule == "xla-cpu-tensor"


def test_a_type_error_in_the_source_of_torch_nn_is_not_the_models(source, judge):
    text = source("return self.drop(x)", init="self.drop = torch.nn.Dropout(0)")
    assert judge(text, "script").rank is Rank.EXCEPTION


@pytest.mark.slow
def test_the_share_that_a_backend_took_is_reported(source, judge):
    broken = source("y = x.sin()\nreturn hidden(y)", top="hidden = torch.compiler.disable(lambda y: y.cos())")
    for text, path in (
        (broken, "compile:backend=eager"),
        (source("return x.relu().cumsum(0)"), "export+xnnpack"),
    ):
        result = judge(text, path)
        assert (result.counts["operators taken"], result.counts["operators offered"]) == (1, 2)
        assert "took 1 of 2 operators" in result.detail


def test_the_manual_has_every_verdict_kind_and_rank():
    text = (ROOT / "docs" / "verdicts.md").read_text()

    def table(heading):
        section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        return re.findall(r"`([\w-]+)`", " ".join(re.findall(r"(?m)^\|[^|]*", section)))

    assert table("Verdicts") == list(Verdict)
    assert sorted(table("Kinds")) == sorted(Kind)
    assert table("Ranks") == list(Rank)


def test_the_manual_names_every_stage_and_group():
    text = (ROOT / "docs" / "paths.md").read_text()
    names = [*(stage.name for stage in STAGES), *paths.groups(STAGES)]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("line", ["x = torch.nn.functional.elu(x, 1)", "x, _ = x.unique_consecutive(True)"])
def test_a_python_function_with_a_narrower_schema_is_under_the_rule_for_operators(source, judge, line):
    assert judge(source(f"{line}\nreturn x"), "script").rule == "script-schema"
