import dataclasses
import types

import pytest
from fake_executor import Bug, FakeExecutor, program

from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.replaying import replay
from torchtrip.harness.workers.baseline import BROKEN, AgainstBaseline, is_change
from torchtrip.oracles.types.mismatch import Error
from torchtrip.oracles.types.request import Input, Outcome
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Verdict

WRONG = Bug(("sin",))
RAISES = Bug(("sin",), kind=Kind.EXCEPTION, error=Error("KeyError", "no lowering"))


def pair(new, old):
    """Each side has a bug, or gives a verdict, or passes."""
    sides = FakeExecutor(), FakeExecutor()
    for executor, does in zip(sides, (new, old), strict=True):
        executor.bugs = [does] if isinstance(does, Bug) else []
        if isinstance(does, Verdict):
            executor.run = types.MethodType(
                lambda self, request, verdict=does: Outcome(Result(request.path, verdict, rule="limit")),
                executor,
            )
    return AgainstBaseline(*sides)


@pytest.mark.parametrize(
    ("new", "old", "verdict"),
    [
        (WRONG, None, "finding"),
        (WRONG, WRONG, "inconclusive"),
        (WRONG, RAISES, "finding"),
        (WRONG, Verdict.UNSUPPORTED, "finding"),
        (None, WRONG, "pass"),
        (Verdict.UNSUPPORTED, None, "finding"),
        (Verdict.INVALID, None, "finding"),
        (Verdict.UNSUPPORTED, Verdict.UNSUPPORTED, "unsupported"),
        (Verdict.INCONCLUSIVE, None, "inconclusive"),
    ],
)
def test_only_what_is_worse_than_on_the_baseline_is_a_finding(new, old, verdict):
    assert pair(new, old).judge(Input(program("sin")), "trace").verdict == verdict


def test_a_path_that_only_one_side_has_is_unavailable_and_says_which():
    executor = pair(None, None)
    executor.new.unavailable["script"] = executor.old.unavailable["trace"] = "no import"
    assert executor.why_unavailable("script") == f"{BROKEN}no import"
    assert executor.why_unavailable("trace") == "on the baseline, no import"


def test_replay_calls_an_open_entry_regressed_if_the_baseline_passes(entry):
    outcomes = (
        replay(pair(WRONG, old), entry(path="trace"), program("sin")).outcome for old in (None, WRONG)
    )
    assert list(outcomes) == ["regressed", "known"]


@pytest.mark.parametrize(
    ("new", "expected"), [("2.13.0+cpu", True), ("2.16.0+cu132", False), ("2.17.0a0+git1a2b3c4", True)]
)
def test_only_a_release_has_bugs_of_its_own(fake, new, expected):
    builds = (dataclasses.replace(fake.build, environment={"torch": version}) for version in (new, "2.13.0"))
    assert is_change(*builds) is expected


@pytest.mark.parametrize(("old", "verdict"), [(WRONG, "inconclusive"), (None, "finding")])
def test_a_setting_that_the_baseline_lacks_makes_no_old_bug_new(old, verdict):
    executor = pair(WRONG, old)
    run, refusal = executor.old.run, Result("trace", Verdict.UNSUPPORTED, rule="no-such-setting")
    executor.old.run = lambda asked: run(asked) if asked.input.source.endswith("{}\n") else Outcome(refusal)
    result = executor.judge(Input('COMPILER_SETTINGS = {"new": 1}\n' + program("sin")), "trace")
    assert result.verdict == verdict and result.baseline is not Verdict.PASS


def test_a_regression_is_not_reduced_to_what_fails_otherwise_on_the_baseline():
    case = Input(program("sin"))
    regression, other = (Failure.of(pair(WRONG, old), case, "trace") for old in (None, RAISES))
    assert other.is_repeated_by(regression.result) and not regression.is_repeated_by(other.result)
