"""A user's own operator gets cases from its schema or its samples, and opcheck."""

import re
from pathlib import Path

import pytest
import torch
from hypothesis import given

from torchtrip import assert_case, cases
from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.generate import generate, validate
from torchtrip.oracles.run.judge import judge_source

pytestmark = pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs torch 2.4")


@pytest.fixture(autouse=True)
def _module_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "cases")


def written(name, count):
    validate(options := GeneratorOptions(("opcheck",), only_ops=(f"own_operators:{name}",)))
    return (generate(0, index, options).source for index in range(count))


@pytest.mark.parametrize("name", ["right", "own::add_", "pooled=pooled_samples"])
def test_a_right_operator_passes(name):
    assert [judge_source(source, "opcheck").verdict for source in written(name, 2)] == ["pass"] * 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wrong_dtype", "Dtypes"),
        ("forgets_bias", "Shapes"),
        ("wrong_strides", "Stride"),
        ("undeclared_write", "mutated"),
    ],
)
def test_a_wrong_registration_fails(name, words):
    results = (judge_source(source, "opcheck") for source in written(name, 4))
    assert words in next(result for result in results if result.verdict != "pass").mismatch.message


def test_each_sample_is_used():
    (source,) = written("pooled=pooled_samples", 1)
    assert '"sum"' in source and '"max"' in source


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("own_operators:pooled", "Give samples"),
        ("own_operators:shifted", "is no torch.library operator"),
        ("own_operators:own::missing", "is no torch.library operator"),
        ("own_operators:right=pooled_samples", "takes none of the calls"),
        ("own_operators:right=missing", "cannot get samples"),
        ("no_such_module:right", "does not import"),
        ("os;x:right", "names no operator"),
    ],
)
def test_a_bad_name_is_explained(name, words):
    with pytest.raises(OptionsError, match=words):
        validate(GeneratorOptions(only_ops=(name,)))


def test_the_assertion_adds_opcheck_and_its_reduced_case_keeps_the_import():
    @given(cases(only_ops=["own_operators:wrong_dtype"]))
    def test(source):
        assert_case(source, paths="trace")

    with pytest.raises(AssertionError, match="opcheck: finding") as failure:
        test()
    small = str(failure.value).partition("Reduced")[2]
    assert "import own_operators\n" in small and len(re.findall(r"torch\.ops\.", small)) == 1
