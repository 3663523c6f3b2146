"""The short form of a reproducer must fail for nothing but a bug."""

import pytest

from torchtrip.oracles.types.mismatch import Mismatch, Phase
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.verdicts import Kind

SLOW = [pytest.param(path, marks=pytest.mark.slow) for path in ("export+onnx", "onnx", "export+executorch")]


def first_block(executor, source, path, kind=Kind.VALUE, where=("output",)):
    if reason := executor.why_unavailable(path):
        pytest.skip(reason)
    mismatch = Mismatch(kind, "", Phase.CALL, 0, where)
    offers = executor.ask("reproducers", Input(source), path, mismatch=mismatch, timeout=60, crosses=False)
    return offers[0]["block"]


@pytest.mark.parametrize("path", ["trace", "export", "compile:backend=eager", *SLOW])
@pytest.mark.parametrize("body", ["return x + 1", "return x + 1, x * 2"])
def test_it_passes_where_the_conversion_is_right(executor, model, path, body):
    block = first_block(executor, source := model(body), path)
    script = Request(Input(f"{source}\n\n{block}"), path, fresh=True)
    assert "def " not in block and executor.call("run_script", script, arguments=[]) is None


@pytest.mark.parametrize("body", ["return x.add_(1)", "return {'a': x + 1}", "return x + 1, 3"])
def test_it_is_not_offered_where_a_flat_runtime_would_differ_by_design(executor, model, body):
    assert "def run(" in first_block(executor, model(body), "export+onnx")
