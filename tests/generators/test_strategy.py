import ast

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from hypothesis.internal.conjecture import providers

from torchtrip import assert_case, cases
from torchtrip.generators.base.options import OptionsError


def forward_of(source):
    model = next(node for node in ast.parse(source).body if getattr(node, "name", "") == "Model")
    return model.body[-1].body


def test_it_passes_the_default_health_checks_with_varied_cases():
    seen = set()

    @seed(0)
    @settings(max_examples=50, database=None, deadline=None)
    @given(cases())
    def collect(source):
        assert isinstance(forward_of(source)[-1], ast.Return)
        seen.add(source)

    collect()
    # Hypothesis tries variations of each case, and some of those print the same.
    assert len(seen) >= 12


@pytest.mark.slow
def test_a_failure_shrinks_to_the_statement_that_causes_it(monkeypatch):
    # Hypothesis mines constants from the modules that are loaded, which would change the seed's meaning.
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    failures = []

    @seed(0)
    @settings(max_examples=300, database=None, deadline=None, phases=[Phase.generate, Phase.shrink])
    @given(cases(paths=["script"]))
    def has_no_sum(source):
        if "sum(" in source:
            failures.append(source)
            raise ArithmeticError

    with pytest.raises(ArithmeticError):
        has_no_sum()
    # Unshrunk cases have 500 to 2,500 characters.
    assert len(failures[-1]) <= min(450, len(failures[0]))


@seed(0)
@settings(max_examples=15, database=None, deadline=None)
@given(cases(ops=3, only_ops=["tanh"]))
def test_it_can_be_aimed(source):
    assert source.count("tanh(") + source.count("tanh_(") == 3


def test_a_misspelt_name_is_reported_at_once():
    with pytest.raises(OptionsError, match="Did you mean 'hooks'"):
        cases(enable=["hook"])


def test_the_assertion_checks_what_the_strategy_draws():
    verdicts = []

    @seed(0)
    @settings(max_examples=10, database=None, deadline=None)
    @given(cases(paths=["trace"], only_ops=["tanh", "add"], disable=["complex"]))
    def passes(source):
        verdicts.extend(result.verdict for result in assert_case(source, paths=["trace"]))

    passes()
    assert verdicts == ["pass"] * 10


MODEL = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return {}
def get_inputs():
    return [torch.ones(2)]
"""


def test_the_assertion_raises_on_a_finding_and_shows_the_case():
    with pytest.raises(AssertionError, match=r"(?s)script: finding.*is_scripting"):
        assert_case(MODEL.format("x + 1 if torch.jit.is_scripting() else x"), paths="script")


def test_a_case_that_nothing_compared_never_passes():
    refused = MODEL.format("x + len({1, 2})")
    with pytest.raises(AssertionError, match="script: unsupported"):
        assert_case(refused, paths="script")

    @given(st.just(refused))
    def only_refused(source):
        assert_case(source, paths="script")

    with pytest.raises(Unsatisfiable):
        only_refused()


@seed(0)
@settings(max_examples=5, database=None, deadline=None)
@given(cases(enable=["sweep"], only_ops=["cumsum"]))
def test_it_can_draw_from_the_sweep(source):
    assert " = torch.cumsum(x1" in source
