import ast
import contextlib
import io

import pytest
import torch

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate
from torchtrip.harness.reducer import needs
from torchtrip.oracles.compat import control_flow
from torchtrip.oracles.eager.case import load_case


def sample(*features, count=12, ops=3):
    options = GeneratorOptions(("compile:backend=eager",), ops=ops, enable=features, disable=("sweep",))
    cases = (generate(0, index, options) for index in range(count))
    return [case.source for case in cases if {*features} <= {*case.features}]


@pytest.mark.parametrize(
    ("feature", "word"),
    [
        ("closures", "py:nonlocal"),
        ("generators", "send"),
        ("properties", "py:setter"),
        ("inheritance", "py:super"),
        ("match", "py:match"),
        ("global-state", "py:global"),
        ("class-state", "py:class-attribute"),
        ("changing-attributes", "py:before-call"),
        ("aliased-inputs", "py:aliased-inputs"),
        ("tied-buffers", "py:tied-buffer"),
        ("autograd-functions", "py:autograd-function"),
        ("custom-operators", "py:custom-op"),
        ("checkpointing", "py:checkpoint"),
        ("parametrizations", "py:parametrization"),
        ("vmap", "py:func-vmap"),
        ("graph-breaks", "py:graph-break"),
    ],
)
def test_the_reducer_has_a_word_for_what_a_feature_writes(feature, word):
    assert any(word in needs(source) for source in sample(feature))


@pytest.mark.parametrize("feature", ["global-state", "class-state"])
def test_two_models_of_one_file_do_not_share_state(feature):
    def run(case, model):
        case.before_call(model, 0)
        call = case.calls()[0]
        torch.manual_seed(0)
        return repr(model(*call.args, **call.kwargs))

    sources = sample(feature, ops=1)
    assert sources
    for source in sources:
        with load_case(source) as case, contextlib.redirect_stdout(io.StringIO()):
            one, other = case.model(), case.model()
            assert [run(case, one) for _ in range(3)] == [run(case, other) for _ in range(3)], source


def test_a_failing_call_stands_between_good_ones():
    def raises(model, call):
        try:
            model(*call.args, **call.kwargs)
        except Exception:
            return True
        return False

    sources = sample("failing-calls", ops=1)
    assert sources
    for source in sources:
        with load_case(source) as case:
            model = case.model()
            assert [raises(model, call) for call in case.calls()[:3]] == [False, True, False], source


def test_some_inputs_overlap_only_on_a_later_call():
    def overlaps(call):
        tensors = [value for value in (*call.args, *call.kwargs.values()) if torch.is_tensor(value)]
        return len({tensor.untyped_storage().data_ptr() for tensor in tensors}) < len(tensors)

    patterns = set()
    for source in sample("aliased-inputs", count=20):
        with load_case(source) as case:
            patterns.add(tuple(map(overlaps, case.calls()[:2])))
    assert {(False, True), (True, False)} <= patterns


def test_graph_breaks_also_land_outside_forward():
    functions = [
        node
        for source in sample("graph-breaks", "protocols", count=40)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
    ]
    assert {node.name for node in functions if "graph_break" in ast.unparse(node)} > {"forward"}


def test_the_stand_in_for_scan_keeps_the_order_of_the_rows():
    def add(carry, row):
        return carry + row, carry + row

    rows = torch.arange(3.0)
    assert control_flow.scan(add, 0, rows)[1].tolist() == [0, 1, 3]
    assert control_flow.scan(add, 0, rows, reverse=True)[1].tolist() == [3, 3, 2]
