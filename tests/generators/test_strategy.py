import ast

import pytest
from hypothesis import Phase, given, seed, settings

from torchtrip.generators.base.options import OptionsError
from torchtrip.generators.strategy import cases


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


def test_a_failure_shrinks_to_the_statement_that_causes_it():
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
    # A seed's meaning changes with the modules that are loaded. Unshrunk cases have 500 to 2,500 characters.
    assert len(failures[-1]) <= min(450, len(failures[0]))


@seed(0)
@settings(max_examples=15, database=None, deadline=None)
@given(cases(ops=3, only_ops=["tanh"]))
def test_it_can_be_aimed(source):
    assert source.count("tanh(") == 3


def test_a_misspelt_name_is_reported_at_once():
    with pytest.raises(OptionsError, match="Did you mean 'hooks'"):
        cases(enable=["hook"])
