import textwrap

import pytest

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.types.stage import Stage
from torchtrip.oracles.types.verdicts import Verdict


def _indented(text):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), " " * 8)


@pytest.fixture(scope="session")
def source():
    """A case file from the body of forward and the arguments of each call."""

    def write(body, *calls, parameters="x", init="", top=""):
        listed = ", ".join(f"call({arguments})" for arguments in calls or ["torch.randn(4)"])
        return (
            f"import torch\n{textwrap.dedent(top)}\n"
            "class Model(torch.nn.Module):\n"
            f"    def __init__(self):\n        super().__init__()\n{_indented(init)}\n"
            f"    def forward(self, {parameters}):\n{_indented(body)}\n"
            "def call(*args, **kwargs):\n    return args, kwargs\n"
            f"def get_calls():\n    return [{listed}]\n"
        )

    return write


@pytest.fixture(scope="session")
def judge():
    """The verdict on a real path. Skips where this interpreter lacks the path."""

    def run(text, path, origin=None):
        result = judge_source(text, path, origin)
        if result.verdict is Verdict.UNAVAILABLE:
            pytest.skip(result.detail)
        return result

    return run


@pytest.fixture(scope="session")
def planted():
    """The verdict on a faulty backend, which gives `fault(model)` or the model of the case `fault`."""

    def run(text, fault, **options):
        def apply(model, capture):
            if callable(fault):
                return fault(model)
            with load_case(fault) as other:
                return other.model()

        stage = Stage("planted", "module", "module", apply=apply, **options)
        with load_case(text) as case:
            return run_path(Reference(case), "planted", [stage], lambda step: None)

    return run


@pytest.fixture(autouse=True)
def _forget_compiled_classes():
    yield
    jit.forget_compiled_classes()
