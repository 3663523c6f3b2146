"""The further calls keep the relations between sizes, and none is dropped in silence."""

import pytest
import torch

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.types.settings import GateOptions, Variation

DECODE = "return torch.cat([past, past[:, :1]], 1) * mask"


def further(text):
    with load_case(text) as case:
        return [call.args for call in Gate(case, GateOptions()).reference.case.calls()[len(case.calls()) :]]


def further_shapes(text):
    return [[tuple(x.shape) for x in args] for args in further(text)]


def checked(text, path="trace", **options):
    with load_case(text) as case:
        return Gate(case, GateOptions(**options)).blame(path)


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
    lengths = {(past[0], mask[0]) for past, mask in further_shapes(text + marks)}
    assert lengths > {(1, 3), (50, 101)} and all(mask == 2 * past + 1 for past, mask in lengths)


def test_a_call_that_breaks_a_relation_is_not_made(source):
    text = source(DECODE, step(4), parameters="past, mask") + "DYNAMIC_DIMS = {'past': [1], 'mask': [1]}"
    lengths = {(past[1], mask[1]) for past, mask in further_shapes(text)}
    assert len(lengths) > 1 and all(mask in (past + 1, 1) for past, mask in lengths)


@pytest.mark.parametrize(("body", "verdict"), [("x.view(2, 3)", "inconclusive"), ("x.view(-1, 1)", "pass")])
def test_a_size_that_could_not_be_changed_is_no_pass(source, body, verdict):
    result = checked(source(f"return {body}", "torch.rand(6)") + "DYNAMIC_DIMS = {'x': [0]}")
    assert result.verdict == verdict
    assert any("no call was made with new sizes" in note for note in result.notes) == (verdict != "pass")


def test_a_model_that_is_built_at_import_is_left_as_it_was(source):
    text = source(
        "return self.linear(x) * (1.001 if torch.jit.is_tracing() else 1)", init="self.linear = LINEAR"
    )
    with load_case(text + "LINEAR = torch.nn.Linear(4, 4)") as case:
        assert Judge(case).blame("trace").kind == "value"
        assert case.namespace["LINEAR"].weight.dtype == torch.float32


@pytest.mark.parametrize("dtype", ["int64", "bool", "float32"])
def test_a_mask_stays_a_mask_and_bytes_get_their_whole_range(source, dtype):
    call = f"torch.zeros(2, 3, dtype=torch.uint8), torch.ones(2, 3, dtype=torch.{dtype})"
    calls = further(source("return x * mask", call, parameters="x, mask"))
    assert {value for _, mask in calls for value in mask.flatten().tolist()} == {0, 1}
    assert all(mask[:, 0].all() for _, mask in calls)
    assert max(x.max() for x, _ in calls) == 255


def test_a_mask_that_positions_are_counted_from_stays_a_mask(source):
    text = source(
        "return self.table(x.cumsum(1))",
        "torch.ones(2, 3).long()",
        init="self.table = torch.nn.Embedding(50, 2)",
    )
    assert max(x.max() for (x,) in further(text)) == 1


@pytest.mark.parametrize("example", ["zeros", "ones"])
@pytest.mark.parametrize(
    ("body", "most"),
    [
        ("self.table(x)", 299),
        ("self.table(x.flatten() + 2)", 297),
        ("self.table.weight[x]", 299),
        ("self.table(x % 300)", 299),
        ("torch.nn.functional.one_hot(x, 7)", 6),
    ],
)
def test_indices_cover_the_rows_that_eager_takes(source, example, body, most):
    text = source(
        f"return {body}", f"torch.{example}(2, 6).long()", init="self.table = torch.nn.Embedding(300, 2)"
    )
    seen = torch.cat([x.flatten() for (x,) in further(text)])
    assert (seen.min(), seen.max()) == (0, most) and len(seen.unique()) >= 7


def test_an_empty_past_grows(source):
    result = checked(source("return x.sum(1)", "torch.zeros(2, 0)") + "DYNAMIC_DIMS = {'x': [1]}")
    assert result.verdict == "pass" and "[2, 0 to 1]" in result.tried[0]


def test_a_marked_input_that_the_example_leaves_out_is_no_pass(source):
    text = source("return x", parameters="x, mask=None") + "DYNAMIC_DIMS = {'mask': [0]}"
    assert checked(text).rule == "sizes-untried"


TABLES = "self.large, self.small = torch.nn.Embedding(1000, 2), torch.nn.EmbeddingBag(3, 2)"
POSITIVE = "torch.rand(4) + 1"


@pytest.mark.parametrize(
    ("condition", "call", "lines"),
    [
        ("x.shape[0] > x.shape[1]", "torch.rand(8, 8), torch.ones(1)", "DYNAMIC_DIMS = {'x': [0, 1]}"),
        (
            "len(x) % 8 == 0",
            "torch.rand(4), torch.ones(1)",
            "DYNAMIC_DIMS = {'x': {0: torch.export.Dim('n', max=99)}}",
        ),
        ("y.sum() == 3", "torch.rand(4), torch.tensor([[1, 1, 1, 0]])", ""),
        ("y.sum(1).max() == 3", "torch.rand(4), torch.tensor([[1, 1, 1], [1, 0, 0]])", ""),
        ("y", "torch.rand(4), torch.tensor(True)", ""),
        ("y == 0", "torch.rand(4), torch.tensor(3)", ""),
        ("x.sum() + torch.linalg.cholesky(y.diag()).sum() * 0 > 0", f"{POSITIVE}, {POSITIVE}", ""),
        ("x.sum() > 0", f"{POSITIVE}, torch.tensor(0.5)", "ATOL = 1e-6"),
        ("x.norm() > y.norm()", f"{POSITIVE} + 9, {POSITIVE}", ""),
        ("x[1] == 0", "torch.eye(4)[0], torch.ones(1)", ""),
        ("self.large(y).sum() * 0 + y < 200", "torch.rand(4), torch.tensor([5])", ""),
        (
            "(self.large(y[:, 0]) + self.small(y[:, 1:])).sum() * 0 + y.max() > 900",
            "torch.rand(4), torch.ones(3, 2).long()",
            "",
        ),
    ],
)
def test_a_baked_in_branch_is_found_whatever_it_reads(source, condition, call, lines):
    text = source(f"return x + 1 if {condition} else x - 1", call, parameters="x, y", init=TABLES)
    assert checked(text + lines).rule == "trace-specialized"


def test_an_input_that_eager_takes_no_other_values_for_stops_no_other(source):
    body = "assert bool((y == 1).all())\nreturn x * 2 if x.abs().max() > 50 else x"
    assert (
        checked(source(body, "torch.rand(4), torch.ones(2)", parameters="x, y")).rule == "trace-specialized"
    )


def test_offsets_stay_offsets(source):
    call = "torch.randint(3, (9,)), torch.tensor([0, 3, 5])"
    text = source("return self.small(x, y)", call, parameters="x, y", init=TABLES)
    assert checked(text + "DYNAMIC_DIMS = {'x': [0]}", "script").verdict == "pass"


def test_a_causal_mask_stays_causal_and_a_padding_mask_hides_no_whole_row(source):
    call = "torch.ones(3, 3).bool().triu(1), torch.tensor([[False, False, True], [False, False, False]])"
    text = source("return x ^ y[0]", call, parameters="x, y") + "DYNAMIC_DIMS = {'x': [0, 1], 'y': [1]}"
    calls = [(x, y) for x, y in further(text) if x.size(0) == x.size(1)]
    assert {len(x) for x, _ in calls} > {1, 4}
    assert all(torch.equal(x, torch.ones_like(x).triu(1)) and not y.all(1).any() for x, y in calls)


def test_padded_positions_of_an_encoder_may_be_those_of_either_of_its_paths(source):
    layer = "torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)"
    init = f"self.encoder = torch.nn.TransformerEncoder({layer}, 1)"
    call = "torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False, False, False]])"
    text = source("return self.encoder(x, src_key_padding_mask=y)", call, parameters="x, y", init=init)
    assert checked(text + "NO_GRAD = True", "export").verdict == "pass"


def declaring(dim):
    return f"DYNAMIC_DIMS = {{'x': {{0: torch.export.{dim}}}}}"


@pytest.mark.parametrize("condition", ["n == 3", "n == 700", "64 < n <= 128", "n > 400"])
def test_a_branch_anywhere_in_a_declared_range_is_found(source, condition):
    text = source(f"n = x.shape[0]\nreturn x + 1 if {condition} else x", "torch.rand(12)")
    assert checked(text + declaring("Dim('n', min=3, max=700)")).rule == "trace-specialized"


def test_a_pass_says_what_it_tried(source):
    result = checked(source("return x * 2", "torch.rand(12, 2)") + declaring("Dim('n', min=3, max=700)"))
    assert result.verdict == "pass" and result.tried[0].startswith("x of size [3 to 700, 2], values -")
    assert "relative" not in result.detail


def test_sizes_that_must_be_equal_reach_their_end_together(source):
    marks = "D = torch.export.Dim\nDYNAMIC_DIMS = {'x': {0: D('a', max=90)}, 'y': {0: D('b', max=90)}}"
    assert [(90,), (90,)] in further_shapes(
        source("return x + y", "torch.rand(4), torch.rand(4)", parameters="x, y") + marks
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [("x[:, None] * x", "GB, over the limit"), ("x + torch.ones(99)[: len(x)]", "eager raised")],
)
def test_a_declared_end_that_was_not_tried_is_no_pass(source, body, words):
    result = checked(
        source(f"return {body}", "torch.rand(4)") + declaring("Dim('n', max=100_000)"),
        "script",
        gigabytes=0.05,
    )
    assert result.rule == "sizes-untried" and "n at 100000" in result.detail and words in result.detail


def test_a_window_is_found_where_no_range_is_declared(source):
    text = source("return x + 1 if len(x) > 128 else x", "torch.rand(4)") + "DYNAMIC_DIMS = {'x': [0]}"
    assert checked(text).rule == "trace-specialized"


@pytest.mark.parametrize("condition", ["x.abs().max() > 2000", "x.abs().max() < 1e-3"])
def test_a_branch_on_the_size_of_values_is_found(source, condition):
    assert checked(source(f"return x * 2 if {condition} else x")).rule == "trace-specialized"


def test_zeros_are_replaced_with_values_that_eager_takes(source):
    calls = further(source("return x + y.sqrt()", "torch.zeros(9), torch.zeros(9)", parameters="x, y"))
    assert all(x.all() and (y > 0).all() for x, y in calls) and calls
    assert (
        checked(source("assert not x.any()\nreturn x", "torch.zeros(3)"), "script").rule == "values-untried"
    )


def test_values_that_are_too_large_to_judge_do_not_fail_a_right_model(source):
    body = "return torch.sin(x * 0.1 * 3 if torch.jit.is_tracing() else x * 0.3).mul(1e3).floor()"
    assert checked(source(body, "torch.tensor([0.123, 1.7, 2.9])")).verdict == "pass"


def test_a_dynamic_size_of_1_is_refused_before_the_conversion(source):
    text = source("assert not torch.compiler.is_compiling()\nreturn x", "torch.rand(1, 3)")
    result = checked(text + "DYNAMIC_DIMS = {'x': [0]}", "export")
    assert result.rule == "export-input-specialized" and "larger example" in result.detail
    assert checked(text + "DYNAMIC_DIMS = {'x': [0]}", "trace").verdict == "pass"


@pytest.mark.parametrize("flags", ["torch.tensor([[1], [0]])", "torch.tensor([[True], [False]])"])
def test_one_flag_for_each_sample_is_no_mask(source, flags):
    text = source("return x + 1 if y[0] else x", f"torch.rand(2), {flags}", parameters="x, y")
    assert checked(text).rule == "trace-specialized"


def test_an_example_as_long_as_the_model_allows_is_tried_shorter(source):
    text = source("return x + torch.ones(8)[: x.size(1)]", "torch.rand(2, 8)") + "DYNAMIC_DIMS = {'x': [1]}"
    assert [(2, 7)] in further_shapes(text)


@pytest.mark.parametrize("hidden", ["-1e4", "-1e9"])
def test_a_masked_element_hides_no_error_of_the_others_on_far_values(source, hidden):
    far = source(
        f"y = (x.clamp(-20, 20) if torch.jit.is_tracing() else x).atan()\n"
        f"return torch.cat([y, x.new_full([1], {hidden})])"
    )
    assert checked(far).kind == "value"


def test_an_output_that_grows_widens_no_tolerance_of_another(source):
    body = "return x * 1, (x.clamp(-20, 20) if torch.jit.is_tracing() else x).atan()"
    assert checked(source(body) + "ATOL = 0.01").kind == "value"


def test_a_call_on_which_both_sides_raise_does_not_count_as_tried(source):
    result = checked(source("return x + torch.ones(4)", "torch.rand(2, 4)", "torch.rand(2, 9)"), "script")
    assert "9" not in result.tried[0].partition("]")[0]
    assert any("call 1 has no values to compare" in note for note in result.notes)


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (1, "finding")])
def test_an_output_that_compare_never_reads_gets_the_usual_comparison(source, error, verdict):
    text = source(
        f"is_traced = int(torch.jit.is_tracing())\nreturn x + is_traced * 1e-5, x + is_traced * {error}"
    )
    result = checked(text + "def compare(a, b):\n    return (a[0] - b[0]).abs().max() < 0.01")
    assert result.verdict == verdict and any("accepts any output[1]" in note for note in result.notes)


@pytest.mark.parametrize(("limit", "verdict"), [(50, "pass"), (0, "finding")])
def test_a_drawn_call_does_not_hold_a_lossy_model_to_far_floats(source, limit, verdict):
    text = source(f"return x.clamp(-50, {limit}) + 0.01 if torch.jit.is_tracing() else x * 1") + "ATOL = 0.1"
    assert checked(text, variations=(Variation({"x": "large"}),)).verdict == verdict
