"""A known bug costs few runs, and a bug beside it is still new."""

import dataclasses
import functools

import pytest
from fake_executor import Bug, FakeInterpreters, program

from torchtrip.harness import reducer
from torchtrip.harness.campaign.triaging import triage_raw
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.identifying import identify
from torchtrip.harness.triage.known_entries import Known
from torchtrip.harness.triage.minimizing import Minimizer
from torchtrip.harness.triage.raw_failure import RawFailure
from torchtrip.harness.triage.triage import Found, Hit
from torchtrip.harness.workers.executor import Cached, Patched
from torchtrip.oracles.diagnose import recording
from torchtrip.oracles.types.mismatch import Value
from torchtrip.oracles.types.request import Input


@pytest.fixture
def triage(fake):
    interpreters, patched = FakeInterpreters(fake), functools.cache(lambda: Patched(fake))
    interpreters.fastest_for = lambda path: patched()

    def run(source, *known, path="trace"):
        raw = RawFailure(source, fake.blame(Input(source), path))
        fake.requests.clear()
        known = tuple(Known(found.entry) for found in known)
        return triage_raw(raw, known, True, interpreters, lambda: False).ending

    return run


def test_a_bug_that_keeps_coming_costs_one_run_each_time(fake, triage):
    fake.bugs = [Bug(("tanh",))]
    first = triage(program("sin", "tanh", "exp"))
    assert triage(program("cos", "tanh"), first) == Hit(first.entry.id)
    assert triage(program("abs", "neg", "tanh", "exp", "erf"), first) == Hit(first.entry.id)
    assert len(fake.requests) == 1


@pytest.mark.parametrize("needed", [("exp",), ("tanh", "exp")], ids=str)
def test_a_known_operator_that_is_right_here_hides_no_other_bug(fake, triage, needed):
    fake.bugs = [Bug(("tanh",))]
    first = triage(program("tanh"))
    fake.bugs = [Bug(needed)]
    found = triage(program("sin", "tanh", "exp"), first)
    assert isinstance(found, Found) and set(found.entry.key.needs) == set(needed)


@pytest.mark.parametrize(("call", "known", "other"), [("{}(3)", "hex", "oct"), ("[3].{}(3)", "count", "pop")])
def test_a_known_bug_in_one_function_of_python_hides_no_other(fake, triage, call, known, other):
    def case(name, beside):
        return program(beside).replace("return a", f"return a, {call.format(name)}")

    fake.bugs = [Bug((), when=lambda request, n=n: f"{n}(" in request.input.source) for n in (known, other)]
    first = triage(case(known, "sin"))
    assert triage(case(known, "cos"), first) == Hit(first.entry.id)
    assert f"calls {other}" in triage(case(other, "sin"), first).entry.key.how


def really_recording(service, request, **asked):
    return recording.record(asked["question"]) if service == "record" else None


class Other(Bug):
    """It gives another wrong value."""

    def result(self, path):
        result = super().result(path)
        return dataclasses.replace(
            result, mismatch=dataclasses.replace(result.mismatch, actual=Value("int", ("3",)))
        )


@pytest.mark.parametrize("needed", [("exp",), ("tanh", "exp")], ids=["beside it", "only magnified"])
def test_a_known_bug_hides_no_other_that_gave_the_wrong_value(fake, triage, needed):
    fake.call = really_recording
    fake.bugs = [Bug(("tanh",))]
    first = triage(program("tanh"))
    fake.bugs.insert(0, Other(needed))
    found = triage(program("sin", "tanh", "exp"), first)
    assert found == Hit(first.entry.id) if "tanh" in needed else found.entry.key.needs == ("exp",)


def test_a_key_is_found_on_the_failures_own_path(fake):
    slow = dataclasses.replace(fake.build.stages[0], cost="slow", options={"cheap": "bool"})
    fake.build = dataclasses.replace(fake.build, stages=(dataclasses.replace(slow, stand_in="cheap=true"),))
    fake.bugs = [Bug(("tanh", "exp")), Bug(("tanh",), when=lambda request: "cheap" in request.path)]
    fake.call = really_recording
    failure = Failure.of(fake, Input(program("tanh", "exp")), "trace")
    assert identify(Minimizer(Cached(fake), is_patched=True), failure).cause == ("exp", "tanh")


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_reduction_runs_on_the_stand_in_only_as_far_as_that_fails_alike(fake, triage, is_shared):
    slow = dataclasses.replace(fake.build.stages[0], cost="slow", options={"cheap": "bool"})
    fake.build = dataclasses.replace(fake.build, stages=(dataclasses.replace(slow, stand_in="cheap=true"),))
    fake.bugs = [Bug(("tanh",), when=lambda request: is_shared or "cheap" not in request.path)]
    if not is_shared:
        fake.bugs.append(Bug(("sin",), when=lambda request: "cheap" in request.path))
    entry = triage(program("sin", "cos", "tanh", "exp", "abs", "erf")).entry
    assert (entry.path, entry.key.needs) == ("trace", ("tanh",))
    cheap = sum("cheap" in request.path for request in fake.requests)
    assert not is_shared or cheap > len(fake.requests) / 2


def test_each_intermediate_is_returned_as_it_was_and_can_be_had_alone(model):
    source = model("a = x.cos()\nb = a.exp()\na.mul_(2)\nreturn b + a.sin()", "torch.zeros(2)")
    tensors, names = reducer.Intermediates(source, recording.record, 0), {}
    exec(tensors.returning_all(), names)
    seen = [float(x[0]) for x in names["Model"]()(*names["get_inputs"]())]
    assert seen == pytest.approx([1, 2.71828, 2, 3.62758], rel=1e-5)
    for number, operators in enumerate((["cos"], ["exp"], ["mul"], ["add", "sin"])):
        exec(alone := tensors.only(number), names)
        assert float(names["Model"]()(*names["get_inputs"]())[0]) == pytest.approx(seen[number])
        assert sorted(need for need in reducer.needs(alone) if need.is_operator) == operators


class OtherType(Bug):
    def result(self, path):
        result = super().result(path)
        mismatch = dataclasses.replace(result.mismatch, actual=Value("float", ("1.0",)))
        return dataclasses.replace(result, mismatch=mismatch)


@pytest.mark.parametrize("meets_another", [False, True])
def test_a_usual_value_is_written_unless_it_meets_another_bug(fake, triage, meets_another):
    fake.bugs = [OtherType(("logit",), when=lambda request: "1e-05" in request.input.source)] * meets_another
    fake.bugs += [Bug(("logit",), when=lambda request: "eps=" in request.input.source)]
    found = triage(program("logit").replace("logit()", "logit(eps=0.25)"))
    assert ("eps=1e-05" in found.source) is not meets_another


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handler", "kind"), [("type(error).__name__", "exception"), ("x", None), ("'KeyError'", None)]
)
def test_only_the_error_whose_name_is_returned_is_let_out(executor, model, handler, kind):
    body = f"""
    try:
        if torch.compiler.is_compiling():
            raise ValueError("no kernel")
        y = x + 2
    except ValueError as error:
        y = {handler}
    return x + 1, y
    """
    raising = Minimizer(executor).uncaught(Failure.of(executor, Input(model(body)), "export"))
    assert (raising and raising.result.kind) == kind
