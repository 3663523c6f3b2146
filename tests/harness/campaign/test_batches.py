"""A batch that fails only as a whole is a case like any other."""

from collections import Counter

import pytest
from fake_executor import Bug, program

from torchtrip.generators.base.generated import Generated
from torchtrip.harness import reducer
from torchtrip.harness.campaign import batches
from torchtrip.harness.campaign.fuzzing import fuzz
from torchtrip.harness.campaign.triaging import triage_raw
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import Cached, Paused
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input

BACKEND = """
import torch


def tanh_is_sigmoid_beside_erf(module, inputs):
    if any(node.target is torch.erf for node in module.graph.nodes):
        for node in module.graph.find_nodes(op="call_function", target=torch.tanh):
            node.target = torch.sigmoid
        module.recompile()
    return module
"""


@pytest.mark.slow
def test_a_fault_that_needs_two_programs_is_reduced_to_an_entry(model, tmp_path, monkeypatch):
    (tmp_path / "planted_backend.py").write_text(BACKEND)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    path = "compile:backend=planted_backend.tanh_is_sigmoid_beside_erf"
    sources = [model(f"return torch.{name}(x.cos()) * 3") for name in ("erf", "exp", "tanh")]
    with Interpreters(Setup()) as interpreters:
        fuzzed = fuzz(list(map(Generated, sources)), (path,), (), interpreters, lambda: False)
        assert fuzzed.cases == 3 and fuzzed.paths[path].verdicts == Counter({"pass": 3, "finding": 1})
        (raw,) = fuzzed.raw_failures
        found = triage_raw(raw, (), True, interpreters, lambda: False).ending
    assert found.entry.minimized and not found.entry.flaky and found.entry.key.needs == ("erf", "tanh")
    size = reducer.size(found.source)
    assert size.operators == 2 and size.statements <= 7 and "torchtrip" not in found.source


@pytest.mark.parametrize(
    ("needed", "judged"), [(("sin",), []), (("sin", "cos"), [0]), (("sin", "erf"), [0, 1])], ids=str
)
def test_a_batch_is_judged_whole_unless_a_part_of_it_fails(fake, needed, judged):
    fake.bugs, executor = [Bug(needed)], Cached(fake)
    names = ("sin", "cos", "erf", "exp")
    cases = [Input(program(name)) for name in names]
    failed = [batches.Failed(Input(program(*names[:count])), cases[:count]) for count in (2, 4)]
    for case in cases:
        executor.judge(case, "trace")
    taken = []
    for whole in batches.unexplained(executor, Path("trace"), failed):
        executor.judge(whole, "trace")
        taken.append(whole)
    assert taken == [failed[at].whole for at in judged]


def test_a_failure_in_a_shared_build_is_kept_when_time_ends_before_it_runs_alone(
    fake, fake_interpreters, monkeypatch
):
    monkeypatch.setattr(Build, "takes_turns", lambda *_: True)
    monkeypatch.setattr(Build, "batch", lambda *_: 4)
    fake.bugs, run, paused = [Bug(("sin",))], fake.run, set()

    def pausing(request):
        if request.may_pause and request.input not in paused:
            paused.add(request.input)
            raise Paused
        return run(request)

    fake.run = pausing
    cases = [Generated(program("sin")), Generated(program("cos"))]
    fuzzed = fuzz(cases, ["trace"], (), fake_interpreters, lambda: bool(fake.requests), joins=False)
    assert [raw.source for raw in fuzzed.raw_failures] == [cases[0].source]
