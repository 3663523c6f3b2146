"""Probes stay in a process for good, so these run in workers."""

import pytest

from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request

PATH = Path("compile:backend=aot_eager_decomp_partition")
SOURCE = """import itertools, torch
class Model(torch.nn.Module):
    def forward(self, x):
        return {}
def get_inputs():
    return [torch.randn(3, 4, requires_grad=True)]
"""
SOFTPLUS = "torch/_decomp/decompositions.py:softplus_backward"
ISLICE = "torch/_dynamo/polyfills/itertools.py:islice"


@pytest.mark.slow
def test_each_case_gets_all_its_own_lines_and_dynamo_does_as_without_them():
    with Interpreters(Setup()) as interpreters:
        executor = interpreters.fastest_for(PATH, probes=True)

        def run(expression, lines=True):
            outcome = executor.run(
                Request(Input(SOURCE.format(expression)), PATH, coverage=True, lines=lines)
            )
            assert outcome.result.verdict == "pass"
            return outcome

        inlined = "sum(itertools.islice([x, x.sin(), torch.vmap(torch.cos)(x)], 3))"
        stock = run(inlined, lines=False)
        first, other, again = map(
            run, ("torch.nn.functional.softplus(x, 2)", inlined, "torch.nn.functional.softplus(x)")
        )
        assert SOFTPLUS in run("torch.nn.functional.softplus(x)").reached
        # Dynamo builds the code that resumes inside a `with` from a template in its own sources.
        resumed = SOURCE.replace(
            "return {}", "with torch.no_grad():\n            print(end='')\n            return x + 1"
        )
        assert executor.run(Request(Input(resumed), PATH, coverage=True, lines=True)).result.verdict == "pass"
        sizes = executor.ask("function_sizes", Input(""), PATH, known=["Dynamo"])
    assert other.result == stock.result and ISLICE not in stock.reached
    assert ISLICE in other.reached and SOFTPLUS not in other.reached and ISLICE not in again.reached
    assert first.reached[SOFTPLUS] == again.reached[SOFTPLUS] == 2 ** sizes["decompositions"][SOFTPLUS] - 1
    beta = "arguments: aten.softplus_backward.default(beta=...)"
    assert beta in first.reached and beta not in again.reached and "Dynamo" not in sizes


@pytest.mark.slow
def test_an_onnx_translation_that_is_compiled_from_its_text_counts_as_run():
    pytest.importorskip("onnxscript")
    path, translation = Path("export+onnx"), "onnxscript/function_libs/torch_lib/ops/nn.py:aten_softplus"
    with Interpreters(Setup()) as interpreters:
        executor = interpreters.fastest_for(path, probes=True)
        cases = (SOURCE.format(each) for each in ("x.sin()", "torch.nn.functional.softplus(x)", "x.cos()"))
        reached = [executor.run(Request(Input(c), path, coverage=True, lines=True)).reached for c in cases]
    assert [translation in each for each in reached] == [False, True, False]
