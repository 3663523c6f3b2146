"""`COMPILER_SETTINGS` in a case file."""

import functools
import importlib

import pytest
import torch._dynamo

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.program import compiler_settings
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run import batch_source, together
from torchtrip.oracles.run.judge import judge_source

CASE = """import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 + (torch.compiler.is_compiling() and torch._dynamo.config.specialize_int)


def get_inputs():
    return [torch.randn(3)]
"""
SETTING = {"torch._dynamo.config.specialize_int": True}
PATH = "compile:backend=eager"


def verdict(source, path=PATH):
    return judge_source(source, path).verdict


def test_a_setting_holds_for_its_own_case_alone():
    assert verdict(compiler_settings.added(CASE, SETTING)) == "finding"
    assert not torch._dynamo.config.specialize_int
    assert verdict(CASE) == "pass"


def test_a_path_with_no_compiler_ignores_them():
    source = CASE.replace(" + (", " # ")
    assert verdict(compiler_settings.added(source, {"torch._inductor.config.none": 1}), "export") == "pass"


@pytest.mark.parametrize("text", ["[1]", '{"dce": True}', '{"torch._inductor.config.dce": print}'])
def test_malformed_ones_make_the_case_invalid(text):
    assert verdict(f"{CASE}COMPILER_SETTINGS = {text}") == "invalid"


def test_only_cases_with_equal_settings_share_a_batch_which_keeps_them():
    sources = [compiler_settings.added(CASE, SETTING)] * 2
    with load_case(sources[0]) as first, load_case(CASE) as plain:
        assert together.groups({0: first, 1: plain, 2: first}, "compile") == [[0, 2]]
        with load_case(batch_source.join(sources, [first, first])) as batch:
            assert batch.compiler_settings == SETTING


@pytest.mark.parametrize("path", [PATH, "compile", "compile:codegen=triton", "export+aoti"])
def test_drawn_settings_are_off_their_defaults_and_add_up(path):
    source, drawn = CASE, {}
    for index in range(20):
        drawn |= (new := compiler_settings.draw(SeededChooser(0, index), path))
        source = compiler_settings.added(source, new)
    with load_case(source) as case:
        assert case.compiler_settings == drawn and len(drawn) > 4
    for name, value in drawn.items():
        package, _, setting = name.partition(".config.")
        assert (
            functools.reduce(getattr, setting.split("."), importlib.import_module(f"{package}.config"))
            != value
        )
