"""What the commands say of a user's own stage or operator."""

import dataclasses

import pytest

from torchtrip.harness.check.glue import PROBES, Probe
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import upstream
from torchtrip.oracles.types.request import Outcome
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict


def test_cases_that_are_set_aside_are_counted_and_are_no_pass(torchtrip, fake, fake_interpreters):
    fake.run = lambda request: Outcome(upstream.set_aside(Result(request.path, Verdict.FINDING), "trace"))
    ran = torchtrip("fuzz", "--paths", "trace+save", "--cases", 3)
    assert "3 cases were set aside for bugs of trace" in " ".join(ran.out.split())
    assert ran.refused("nothing was compared", status=3)


@pytest.mark.parametrize(("given", "count"), [((), 3), (("--paths", "trace"), 2)])
def test_each_case_of_an_own_operator_gets_opcheck(torchtrip, fake, fake_interpreters, given, count):
    fake.build = dataclasses.replace(fake.build, stages=tuple(s.info for s in registry.built_in()))
    ran = torchtrip("fuzz", "--only-ops", "my_ops:scale", "--cases", 2, "--json", "out.json", *given)
    verdicts = ran.json()["verdicts"]
    assert len(verdicts) == count and verdicts["opcheck"]["pass"] == 2


@pytest.mark.slow
def test_doctor_probes_the_glue_of_a_users_backend(torchtrip, monkeypatch):
    path = "compile:backend=torch._dynamo.backends.debugging.relu_compile_error_TESTING_ONLY"
    probes = PROBES[0], Probe("relu", "Take relu.", "return torch.relu(x)")
    monkeypatch.setattr("torchtrip.harness.cli.doctor.PROBES", probes)
    ran = torchtrip("doctor", "--paths", path, "--jobs", 1, "--json", "out.json")
    assert ran.status == 3 and "Take relu." in ran.out
    assert [row["probe"] for row in ran.json()["paths"][path]["glue"]] == ["relu"]
