"""Every `unsupported` rule has a case that shows it, and a row in the manual."""

import re
from pathlib import Path

import pytest
import torch

from torchtrip.oracles.compare.sensitivity import REASONS
from torchtrip.oracles.run import path_run
from torchtrip.oracles.stages.registry import built_in
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

ROOT = Path(__file__).parents[3]
WITNESSES = {file.stem: file.read_text() for file in sorted(ROOT.glob("tests/cases/witnesses/*.py"))}
STAGES = built_in()
RULES = {*path_run.RULES, *(rule for stage in STAGES for rule in (*stage.rules, *stage.unchecked))}


def path_of(name):
    return re.search(r'^PATH = "(.*)"', WITNESSES[name], re.MULTILINE)[1]


def marked(name):
    return pytest.param(
        name, marks=[pytest.mark.slow] * bool(re.search("xla|onnx|execu|strict", path_of(name)))
    )


def test_rules_and_witnesses_correspond():
    assert sorted(rule.name for rule in RULES) == sorted(WITNESSES)


@pytest.mark.parametrize("name", map(marked, WITNESSES))
def test_the_witness_shows_its_rule(name, judge):
    only_on = re.search(r'^ONLY_ON = "(.*)"', WITNESSES[name], re.MULTILINE)
    if only_on and not torch.__version__.startswith(only_on[1]):
        pytest.skip("the case shows the limit on another torch")
    result = judge(WITNESSES[name], path_of(name))
    assert (result.verdict, result.rule) == (Verdict.UNSUPPORTED, name), result.detail


def test_the_manual_gives_every_rule_and_reason_as_the_code_does():
    text = (ROOT / "docs" / "verdicts.md").read_text()

    def table(heading):
        section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        rows = re.findall(r"^\| `([\w-]+)` \| (.*) \|$", section, re.MULTILINE)
        return {name: reason.replace("\\", "") for name, reason in rows}

    assert table("Rules") == {rule.name: rule.reason for rule in RULES}
    assert table("Inconclusive") == REASONS
    assert list(table("Verdicts")) == list(Verdict)
    assert list(table("Kinds")) == list(Kind)
    assert list(table("Ranks")) == list(Rank)


def test_the_manual_names_every_stage_and_group():
    text = (ROOT / "docs" / "paths.md").read_text()
    names = [*(stage.name for stage in STAGES), *paths.groups(STAGES)]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("line", ["x = torch.nn.functional.elu(x, 1)", "x, _ = x.unique_consecutive(True)"])
def test_a_python_function_with_a_narrower_schema_is_under_the_rule_for_operators(source, judge, line):
    assert judge(source(f"{line}\nreturn x"), "script").rule == "script-schema"
