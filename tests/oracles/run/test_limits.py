"""A documented limit excuses what it causes, and nothing beside or after it."""

import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip import Rule, Stage
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind, Verdict

STATE = 'self.n, self.log = 0, []\nself.register_buffer("total", torch.zeros(()))'
# A write, an expression that reads it, what a stage loses that does not repeat the write, and the rule.
WRITES = [
    ("self.n += 1", "self.n", [Aspect.ATTRIBUTES], "python-attribute-update"),
    ("self.log.append(1)", "len(self.log)", [Aspect.ATTRIBUTES], "python-attribute-update"),
    ("self.total += 1", "self.total", [Aspect.ATTRIBUTES, Aspect.STATE], "no-state"),
]
READS = ["return y, x + 1", "return y, x + {}", "return torch.cat([y, x + {}])", "return y, x + ({} > 2)"]
TWO_CALLS = ("torch.ones(2)", "-torch.ones(2)")


def forgetful(text, wrong_from=None):
    """A backend that starts each run from the first state, and from some run on is wrong in one element."""

    def fault(model):
        runs = []

        def run(x):
            runs.append(None)
            with load_case(text) as case:
                output = case.model()(x)
            if wrong_from is not None and len(runs) > wrong_from:
                (output[0] if isinstance(output, tuple) else output)[0] += 1
            return output

        return run

    return fault


@settings(max_examples=12)
@given(st.sampled_from(WRITES), st.sampled_from(READS), st.integers(0, 5))
def test_lost_state_excuses_only_the_elements_that_read_it(source, planted, write, read, wrong_from):
    statement, value, lost, rule = write
    text = source(f"{statement}\ny = x * 2\n{read.format(value)}", *TWO_CALLS, init=STATE)
    assert planted(text, forgetful(text), loses=lost).rule == (rule if "{}" in read else None)
    assert planted(text, forgetful(text, wrong_from), loses=lost).kind is Kind.VALUE


def test_a_counter_in_one_output_does_not_make_a_trace_specialized_in_another(source, judge):
    body = "self.n += 1\nreturn x.detach() * self.n, torch.nn.functional.softplus(x, threshold=1.0).relu()"
    text = source(body, "torch.tensor([0.6, -0.7], requires_grad=True)", init=STATE)
    alone = source(
        "return torch.nn.functional.softplus(x, threshold=1.0).relu()",
        "torch.ones(1).sub(0.4).requires_grad_()",
    )
    if judge(alone, "trace").kind is not Kind.GRADIENT:
        pytest.skip("this torch has the right slope for softplus")
    assert judge(text, "trace").kind is Kind.GRADIENT


def followed_by(text, path, change, **fields):
    """The verdict on a real path and one more stage, which gives `change(model)` for what that runs."""
    if reason := registry.why_unavailable(path):
        pytest.skip(reason)
    *_, last = stages = registry.resolve(path)
    later = Stage(
        "planted",
        last.gives,
        "planted",
        runner_code=last.runner_code,
        runner=lambda model, capture: change(last.running.runner(model, capture)),
        **fields,
    )
    with load_case(text) as case:
        return run_path(Reference(case), f"{path}+planted", [*stages, later])


def unchanged(model):
    return model


def wrong_if(is_special):
    return lambda model: lambda x: model(x) + is_special(x)


@pytest.mark.parametrize(
    ("path", "rule", "second", "condition"),
    [
        ("export", "export-zero-one-specialized", "torch.ones(1, 2)", "x.size(0) == 1"),
        ("export", "export-layout-specialized", "torch.ones(2, 3).t()", "not x.is_contiguous()"),
        ("trace", "trace-specialized", "torch.ones(1, 2)", "int(x.size(0)) == 1"),
    ],
)
def test_specializing_excuses_a_later_stage_only_where_it_shows(source, path, rule, second, condition):
    is_special = eval(f"lambda x: {condition}")
    calls = "torch.ones(3, 2)", second
    branching = source(f"return x * 2 if {condition} else x * 3", *calls)
    assert followed_by(branching, path, unchanged).rule == rule
    # The example is baked in here too, and does no harm.
    harmless = source(f"return x + x if {condition} else x * 2", *calls)
    assert followed_by(harmless, path, unchanged).verdict is Verdict.PASS
    conversions = []

    def wrong_at_first(model):
        conversions.append(None)
        return wrong_if(is_special)(model) if len(conversions) == 1 else model

    assert followed_by(harmless, path, wrong_at_first).kind is Kind.VALUE
    assert followed_by(branching, path, wrong_if(is_special)).kind is Kind.VALUE


def test_a_typed_format_may_reject_another_dtype_but_not_a_batch_of_one(source):
    def typed(model):
        first = []

        def run(x):
            first.append((x.dtype, x.shape))
            assert first[-1] == first[0]
            return model(x)

        return run

    for second, rule in (("torch.ones(3).double()", "export-layout-specialized"), ("torch.ones(1)", None)):
        result = followed_by(source("return x * 2", "torch.ones(3)", second), "export", typed)
        assert (result.verdict, result.rule) == (Verdict.UNSUPPORTED if rule else Verdict.FINDING, rule)


NO_NEGATIVES = Rule("no-negatives", "this backend takes no negative numbers", "negative")


def rejecting(model, capture):
    def run(x):
        if x.min() < 0:
            raise ValueError("negative")
        return model(x)

    return run


def refusing(model, capture):
    raise ValueError("negative")


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (refusing, None, Verdict.UNSUPPORTED),
        (rejecting, None, Verdict.UNSUPPORTED),
        (None, refusing, Verdict.FINDING),
        (None, rejecting, Verdict.FINDING),
    ],
)
def test_a_rule_excuses_only_an_error_of_its_own_stage(source, first, second, verdict):
    ruled = Stage("first", "module", "module", apply=first, rules=NO_NEGATIVES)
    stages = [ruled, dataclasses.replace(ruled, name="second", apply=second, rules=())]
    with load_case(source("return x * 2", *TWO_CALLS)) as case:
        assert run_path(Reference(case), "first+second", stages).verdict is verdict


@pytest.mark.parametrize(("simpler", "verdict"), [("decompose", Verdict.UNSUPPORTED), ((), Verdict.FINDING)])
def test_a_stage_has_the_rules_of_a_pass_that_it_runs_inside(source, simpler, verdict):
    def decomposing(program, capture):
        raise RuntimeError(
            "encountered a mutation on a view chain of length 2, where view 1 was an as_strided() call"
        )

    assert (
        followed_by(source("return x"), "export", unchanged, apply=decomposing, simpler=simpler).verdict
        is verdict
    )


@pytest.mark.parametrize(
    ("body", "lost", "rule"),
    [
        ("unused = x[2]", (), "dead-code-removed"),
        ("x = x + 0 * x[2]", (), None),
        ("assert len(x) == 3", (), None),
        ("x = x + 0 * x[2]", [Aspect.EXCEPTIONS], "no-runtime-checks"),
        ("assert len(x) == 3", [Aspect.EXCEPTIONS], None),
        ("x = x + 0 * torch.dot(x, x)", (), "eager-kernel-missing"),
        ("x = x + 0 * torch.dot(x, torch.ones(3))", (), None),
    ],
)
def test_a_missing_error_is_excused_only_for_its_reason(source, planted, body, lost, rule):
    calls = "torch.ones(3)", "torch.ones(2).bool()"
    result = planted(source(f"{body}\nreturn x * 2", *calls), source("return x * 2", *calls), loses=lost)
    assert (result.rule, result.kind) == (rule, None if rule else Kind.MISSING_EXCEPTION)


def test_running_out_of_memory_in_the_search_for_an_excuse_leaves_the_finding(source, planted):
    """The reruns fail to allocate, so they cannot show that the difference is random."""
    top = "from torch.utils._python_dispatch import _get_current_dispatch_mode as is_rerun"
    text = source("if is_rerun():\n    torch.empty(2**60)\nreturn torch.rand(4)", top=top)
    assert planted(text, lambda model: lambda x: torch.ones(4)).kind is Kind.VALUE


@pytest.mark.slow
def test_eagers_error_in_backward_is_known_under_dynamic_shapes(judge, source):
    inputs = "torch.randn(3, requires_grad=True)"
    text = source("return torch.zeros_like(x).scatter(0, torch.tensor([0, 2]), x)", inputs)
    assert judge(text, "compile:backend=aot_eager:dynamic=true").rule == "backward-traced-early"
