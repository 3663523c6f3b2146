"""Sequences of calls: what changes between them, calls that raise, and inputs that share memory."""

import subprocess
import sys

import pytest
import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import reproducer
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate.call_source import calls_source
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.types.settings import GateOptions

EAGER = "compile:backend=eager"
HOOKS = {
    "attribute": "model.scale = 5.0",
    "global": "globals().update(SCALE=SCALE + 1)",
    "container": "CONFIG['scale'] = 5.0",
    "class": "Model.shift = 5.0",
    "grad mode": "torch.set_grad_enabled(False)",
}
BODY = "return x * self.scale * SCALE * CONFIG['scale'] + self.shift + int(torch.is_grad_enabled())"


def changing(source, hook, body=BODY, calls=("torch.ones(2)",) * 3):
    top = "SCALE = 2.0\nCONFIG = {'scale': 3.0}\n"
    text = source(body, *calls, init="self.scale = 1.0", top=top)
    return f"{text}Model.shift = 0.0\ndef before_call(model, index):\n    if index == 1:\n        {hook}\n"


@pytest.mark.parametrize("hook", HOOKS)
def test_compile_follows_a_change_and_a_snapshot_need_not(source, judge, hook):
    text = changing(source, HOOKS[hook])
    with load_case(text) as case:
        first, _, last = (run.output["output",] for run in Reference(case).first_runs)
    assert not torch.equal(first, last)
    for path in (EAGER, "trace"):
        result = judge(text, path)
        assert (result.verdict, result.calls) == ("pass", (0, 1, 2)), result.detail
    assert torch.is_grad_enabled()


@pytest.mark.slow
def test_a_missed_change_after_a_call_that_raises_is_found_and_reproduced(
    source, judge, tmp_path, monkeypatch
):
    (tmp_path / "stale.py").write_text(
        "graphs = []\ndef backend(graph, inputs):\n    graphs.append(graph)\n"
        "    return lambda *args: graphs[0](*[a for a in args if a.dim()])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    body = "return x[i] * SCALE"
    calls = [f"torch.ones(2), torch.tensor([{index}])" for index in (0, 9, 1)]
    text = changing(source, "globals().update(SCALE=3.0)", body, calls).replace("self, x", "self, x, i")
    assert judge(text, EAGER).calls == (0, 1, 2)
    result = judge(text, path := "compile:backend=stale.backend")
    assert (result.verdict, result.mismatch.call) == ("finding", 2)
    with load_case(text) as case:
        offer = reproducer.candidates(Reference(case), text, path, result.mismatch, 60, False)[1]
    for part, status in (("block", 1), ("control", 0)):
        (tmp_path / "case.py").write_text(f"{text}\n{offer[part]}")
        run = subprocess.run([sys.executable, tmp_path / "case.py"], capture_output=True, text=True)
        assert (run.returncode, "not close" in run.stderr) == (status, bool(status)), run.stderr


def test_a_write_that_a_failed_graph_drops_is_no_alarm(source, judge):
    calls = [f"torch.ones(2), torch.tensor([{index}])" for index in (0, 9, 1)]
    body, init = "self.n += 1\nreturn x[i] * self.n", "self.n = 0"
    assert judge(source(body, *calls, parameters="x, i", init=init), EAGER).verdict == "pass"


def test_made_up_calls_keep_shared_memory(source):
    text = source("return x + y + z", "(m := torch.rand(4) + 1)[:3], (v := m[1:]), v", parameters="x, y, z")
    with load_case(text) as case:
        extended = Gate(case, GateOptions()).reference.case
        with load_case(text + calls_source(extended)) as written:
            calls = [*extended.calls(), *written.calls()]
    assert len(calls) > 6
    for x, y, z in (call.args for call in calls):
        x.zero_()
        assert y is z and y.count_nonzero() == 1
