"""The further calls keep the relations between sizes, and none is dropped in silence."""

import pytest
import torch

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run import variation
from torchtrip.oracles.run.judge import Judge

DECODE = "return torch.cat([past, past[:, :1]], 1) * mask"


def further_shapes(text):
    with load_case(text) as case:
        calls = variation.extend(case, [variation.USUAL]).calls()[len(case.calls()) :]
        return [[tuple(x.shape) for x in call.args] for call in calls]


def step(past):
    return f"torch.rand(2, {past}), torch.rand(2, {past + 1})"


def test_each_dynamic_dimension_is_tried_larger_and_at_1(source):
    shapes = further_shapes(source("return x * 2", "torch.rand(3, 5)") + "DYNAMIC_DIMS = {'x': [0, 1]}")
    assert {(4, 6)} < {x for (x,) in shapes}
    assert any(x[0] == 1 for (x,) in shapes) and any(x[1] == 1 for (x,) in shapes)


def test_a_relation_is_read_from_the_calls(source):
    # The model itself would take any sizes, so only the calls tell of it.
    text = source("return past.sum() + mask.sum()", step(4), step(7), parameters="past, mask")
    lengths = {(past[1], mask[1]) for past, mask in further_shapes(text)}
    assert lengths == {(4, 5), (5, 6), (1, 2)}


def test_a_relation_is_read_from_dim_expressions(source):
    text = source("return past.sum() + mask.sum()", "torch.rand(4), torch.rand(9)", parameters="past, mask")
    marks = "n = torch.export.Dim('n', max=50)\nDYNAMIC_DIMS = {'past': {0: n}, 'mask': {0: 2 * n + 1}}"
    assert {(past[0], mask[0]) for past, mask in further_shapes(text + marks)} == {(4, 9), (5, 11), (1, 3)}


def test_a_call_that_breaks_a_relation_is_not_made(source):
    text = source(DECODE, step(4), parameters="past, mask") + "DYNAMIC_DIMS = {'past': [1], 'mask': [1]}"
    lengths = {(past[1], mask[1]) for past, mask in further_shapes(text)}
    assert len(lengths) > 1 and all(mask in (past + 1, 1) for past, mask in lengths)


@pytest.mark.parametrize(("body", "verdict"), [("x.view(2, 3)", "inconclusive"), ("x.view(-1, 1)", "pass")])
def test_a_size_that_could_not_be_changed_is_no_pass(source, body, verdict):
    with load_case(source(f"return {body}", "torch.rand(6)") + "DYNAMIC_DIMS = {'x': [0]}") as case:
        result = Judge(case, variations=[variation.USUAL]).blame("trace")
    assert result.verdict == verdict
    assert any("no call was made with new sizes" in note for note in result.notes) == (verdict != "pass")


def test_a_model_that_is_built_at_import_is_left_as_it_was(source):
    text = source(
        "return self.linear(x) * (1.001 if torch.jit.is_tracing() else 1)", init="self.linear = LINEAR"
    )
    with load_case(text + "LINEAR = torch.nn.Linear(4, 4)") as case:
        assert Judge(case).blame("trace").kind == "value"
        assert case.namespace["LINEAR"].weight.dtype == torch.float32


def test_a_mask_of_all_ones_gets_padding_and_bytes_get_new_values(source):
    call = "torch.arange(6, dtype=torch.uint8).view(2, 3), torch.ones(2, 3, dtype=torch.int64)"
    with load_case(source("return x * mask", call, parameters="x, mask")) as case:
        given, fresh = variation.extend(case, [variation.USUAL]).calls()
    assert not torch.equal(given.args[0], fresh.args[0]) and fresh.args[1].tolist() == [[1, 1, 1], [1, 1, 0]]


def test_an_empty_past_that_cannot_grow_is_no_pass(source):
    with load_case(source("return x.sum(1)", "torch.zeros(2, 0)") + "DYNAMIC_DIMS = {'x': [1]}") as case:
        assert Judge(case, variations=[variation.USUAL]).blame("trace").rule == "sizes-untried"
