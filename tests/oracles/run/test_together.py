"""A batch may clear only the cases that pass alone."""

import contextlib

import pytest
import torch

from torchtrip.oracles.compat.export import size_guards_in_python
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run import batch_source, together

FAULTY = f"compile:backend={__name__}.tanh_is_sigmoid"


def tanh_is_sigmoid(module, inputs):
    for node in module.graph.nodes:
        node.target = torch.sigmoid if node.target is torch.tanh else node.target
    module.recompile()
    return module


@pytest.fixture
def load():
    with contextlib.ExitStack() as stack:
        stack.enter_context(size_guards_in_python())
        yield lambda *texts: [stack.enter_context(load_case(text)) for text in texts]


@pytest.fixture
def join(load):
    return lambda *texts: load(batch_source.join(texts, load(*texts)))[0]


def test_each_program_keeps_its_globals_weights_inputs_and_mode(load, join, source):
    layer = "self.norm = torch.nn.BatchNorm1d(2)\nself.linear = torch.nn.Linear(2, 2)"
    body, calls = "return self.linear(self.norm(x)) * SCALE", ("torch.randn(3, 2)", "torch.rand(3, 2)")
    texts = [
        source(body, *calls, init=layer, top="SCALE = torch.rand(2)\nTRAINING = True"),
        source(
            body, "x=torch.randn(5, 2)", init=layer, top="SCALE = -torch.rand(2)\nDYNAMIC_DIMS = {'x': [0]}"
        ),
    ]
    batch = join(*texts)
    model = batch.model()
    for index, call in enumerate(batch.calls()):
        for output, case in zip(model(*call.args), load(*texts), strict=True):
            own = case.calls()[min(index, len(case.calls()) - 1)]
            assert torch.equal(output, case.model()(*own.args, **own.kwargs))
    assert len(batch.calls()) == 2 and batch.dynamic_dims == {"x1_0": [0]}


@pytest.mark.parametrize(
    "wrong",
    [
        {"body": "return x, torch.tanh(x)"},
        {"body": "x.copy_(torch.tanh(x))\nreturn x.new_ones(1)"},
        {
            "body": "self.kept.copy_(torch.tanh(x))\nreturn x + 1",
            "init": "self.register_buffer('kept', torch.zeros(4))",
        },
        {
            "body": "y = torch.tanh(self.w)\nreturn x + (y - y.detach())",
            "init": "self.w = torch.nn.Parameter(torch.ones(4))",
        },
    ],
    ids=["output", "input", "buffer", "gradient"],
)
def test_only_the_case_with_the_wrong_result_is_held_back(join, source, wrong):
    by_keyword = source("return x - y", "y=torch.randn(2), x=torch.randn(2)", parameters="x, y")
    batch = join(by_keyword, source(**wrong), source("return x.exp()"))
    assert together.suspects(batch, FAULTY) == [1]


def test_a_fault_on_a_later_call_is_seen_beside_a_case_with_one_call(join, source):
    later = source("return torch.tanh(x) if len(x) > 3 else x + 1", "torch.randn(3)", "torch.randn(5)")
    assert together.suspects(join(source("return x.exp()"), later), FAULTY) == [1]


def test_another_cases_draw_excuses_nothing(join, source):
    batch = join(source("return torch.rand_like(x)"), source("return torch.tanh(x)"))
    assert 1 in together.suspects(batch, FAULTY)


def test_a_batch_that_is_partly_eager_clears_none(join, source):
    broken = source("torch._dynamo.graph_break()\nreturn x + 1")
    assert together.suspects(join(source("return x.exp()"), broken), "compile:backend=eager") is None


def test_training_and_inference_graphs_are_kept_apart(load, source):
    plain, trained = source("return x + 1"), source("return x + 1", "torch.randn(4, requires_grad=True)")
    counting = source("self.n += 1\nreturn x * self.n", init="self.n = 0")
    cases = dict(enumerate(load(plain, trained, plain, trained, counting, counting)))
    assert together.groups(cases, "compile") == [[0, 2], [1, 3]]
