"""Properties of the comparison, and of the judgement of rounding behind it."""

import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.noise import Noise
from torchtrip.oracles.compare.sensitivity import NOISY_RUNS
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.eager.observe import Observer
from torchtrip.oracles.types.result import Errors
from torchtrip.oracles.types.verdicts import Kind, Verdict

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@st.composite
def tensors(draw, dtypes=(*FLOATS, torch.complex64, torch.int64, torch.uint8, torch.bool)):
    shape, dtype = draw(st.lists(st.integers(0, 3), max_size=3)), draw(st.sampled_from(dtypes))
    numbers = st.floats() if dtype.is_floating_point or dtype.is_complex else st.integers(0, 255)
    values = draw(st.lists(numbers, min_size=math.prod(shape), max_size=math.prod(shape)))
    return torch.tensor(values, dtype=torch.float64).reshape(shape).to(dtype)


values = st.recursive(
    tensors() | st.floats() | st.integers() | st.booleans() | st.none() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(st.sampled_from("ab"), inner)
    ),
    max_leaves=4,
)
# Steps that keep values near 1 and well conditioned, so that only rounding of a few ulps builds up.
stable_programs = st.lists(
    st.sampled_from(
        [
            "x * 1.1",
            "x + 0.5",
            "x.sqrt()",
            "x.sigmoid() + 0.5",
            "x.tanh() + 0.5",
            "x @ self.mix",
            "x.cumsum(1) / 2",
        ]
    ),
    min_size=1,
    max_size=6,
).map(lambda steps: "".join(f"x = {step}\n" for step in steps) + "return x")
STABLE = {"init": "self.mix = torch.rand(4, 4) / 2"}


def kinds(expected, actual):
    nodes = (dict(trees.walk(value, "output")) for value in (expected, actual))
    return [difference.kind for difference in differences.node_differences("output", *nodes)]


def next_up(tensor):
    bits = tensor.view({2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])
    moved = (bits + 1).view(tensor.dtype)
    return torch.where(tensor.isfinite() & moved.isfinite(), moved, tensor)


@settings(seeded, max_examples=80)
@given(values)
def test_every_value_equals_its_copy(value):
    assert kinds(value, trees.map_tensors(torch.clone, value)) == []


@settings(seeded, max_examples=80)
@given(tensors(FLOATS))
def test_one_ulp_is_no_difference(tensor):
    assert kinds(tensor, next_up(tensor)) == []


@seeded
@given(st.integers(-(2**63), 2**63 - 2))
def test_integers_are_compared_exactly(number):
    assert kinds(torch.tensor([number]), torch.tensor([number + 1])) == [Kind.VALUE]
    assert kinds(number, number + 1) == [Kind.VALUE]


@pytest.mark.parametrize("other", [0.0, math.inf, -math.inf, 3e38])
def test_nan_and_infinity_equal_only_themselves(other):
    assert kinds(torch.tensor([math.nan]), torch.tensor([other])) == [Kind.VALUE]
    assert kinds(torch.tensor([math.inf]), torch.tensor([other])) == [Kind.VALUE] * (other != math.inf)


def test_one_huge_element_does_not_excuse_the_others():
    assert kinds(torch.tensor([1e30, 1.0, 1.0]), torch.tensor([1e30, 1.0, 1.001])) == [Kind.VALUE]


@seeded
@given(stable_programs, st.integers(0, 11))
def test_a_thousandth_in_one_element_of_a_stable_program_is_caught(source, planted, body, element):
    scale = torch.ones(12).index_fill(0, torch.tensor(element), 1.001).reshape(3, 4)
    result = planted(
        source(body, "torch.rand(3, 4) + 0.5", **STABLE), lambda model: lambda x: model(x) * scale
    )
    assert (result.verdict, result.kind) == (Verdict.FINDING, Kind.VALUE)


@seeded
@given(stable_programs)
def test_a_backend_that_computes_in_float64_is_no_finding(source, planted, body):
    def widened(model):
        model.mix = model.mix.double()
        return lambda x: model(x.double()).float()

    result = planted(source(body, "torch.rand(3, 4) + 0.5", **STABLE), widened)
    assert result.verdict is Verdict.PASS or result.rule == "rounding"


@seeded
@given(st.integers(1, 1000), st.sampled_from([0.1, 0.3, 0.7]))
def test_one_ulp_before_floor_is_excused(source, planted, whole, scale):
    text = source(f"return (x * {scale}).floor()", f"torch.tensor([{whole / scale}])")
    result = planted(text, lambda model: lambda x: 2 * whole - 1 - model(x))
    # It passes where float64 lands on that side.
    assert result.rule == "rounding" or result.verdict is Verdict.PASS


@seeded
@given(st.integers(1, 1000))
def test_a_wrong_floor_is_caught_away_from_a_step_and_on_an_input(source, planted, whole):
    for body, value in (("return (x * 2).floor()", whole + 0.25), ("return x.floor()", float(whole))):
        result = planted(source(body, f"torch.tensor([{value}])"), lambda model: lambda x: model(x) - 1)
        assert result.verdict is Verdict.FINDING


def test_cancellation_excuses_only_the_elements_that_cancel(source, planted):
    text = source("return (x + y) - y", "torch.ones(2) / 3, torch.tensor([1e4, 1.0])", parameters="x, y")
    assert planted(text, lambda model: lambda x, y: x.clone()).verdict is Verdict.PASS
    off = torch.tensor([1.0, 1.001])
    assert planted(text, lambda model: lambda x, y: x * off).verdict is Verdict.FINDING


@pytest.mark.parametrize(
    "loop",
    [
        "torch.while_loop(lambda i, t: i < 1, lambda i, t: (i + 1, t * 3), (torch.tensor(0), x))[1]",
        "torch._higher_order_ops.scan(lambda c, row: (c + 1, row * 3), torch.zeros(1), x, reverse=True)[1]",
        "torch._higher_order_ops.map(lambda row: row * 3, x)",
    ],
)
def test_rounding_is_judged_through_a_loop(source, planted, loop):
    text = source(f"return ({loop} + 1e4) - 1e4", "torch.tensor([[0.1], [0.7]])")
    assert planted(text, lambda model: lambda x: x * 3).verdict is not Verdict.FINDING
    assert planted(text, lambda model: lambda x: x * 3.1).verdict is Verdict.FINDING


def test_a_gate_of_a_half_type_has_no_ulp_of_its_own_type(source, planted):
    text = source("return torch.nn.functional.silu(x)", "torch.tensor([-50.0]).bfloat16()")
    assert planted(text, lambda model: lambda x: model(x) - 1).verdict is Verdict.FINDING


def test_the_fft_of_an_infinity_is_open_and_a_finite_one_beside_it_is_not(source, planted):
    text = source("return torch.fft.rfft(x).real, torch.fft.rfft(x[1:]).real", "torch.tensor([1e999, 1, 2])")
    nan = torch.full((2,), math.nan)
    assert planted(text, lambda model: lambda x: (nan, model(x)[1])).rule == "infinity"
    assert planted(text, lambda model: lambda x: (model(x)[0], nan)).verdict is Verdict.FINDING


def test_a_large_integer_is_reported_with_all_its_digits(source, planted):
    result = planted(source("return x.clone()", "torch.tensor([89191931])"), source("return x + 5"))
    assert (result.mismatch.elements.expected, result.mismatch.elements.actual) == ("89191931", "89191936")


def test_one_double_is_reported_with_the_digits_that_differ(source, planted):
    text = source("return x.clone()", "torch.tensor([0.727], dtype=torch.float64)")
    result = planted(text, source("return x.float().double()"))
    assert result.detail.endswith("expected float64[1] [0.727], got float64[1] [0.7269999980926514]")


def test_a_fake_tensor_that_leaks_out_of_a_conversion_is_a_finding(source, planted):
    result = planted(source("return x + 1"), lambda model: FakeTensorMode().from_tensor)
    assert result.verdict is Verdict.FINDING and "got 'fake tensor of torch.float32" in result.detail


def test_a_dropped_cast_is_not_rounding(source, planted):
    assert planted(source("return x.half().float()"), source("return x.clone()")).verdict is Verdict.FINDING


def test_lost_strides_are_not_rounding(source, planted):
    text = source("return x.as_strided((2,), (2,)).clone()", "torch.randn(8)[::2]")
    assert planted(text, lambda model: lambda x: model(x.contiguous())).verdict is Verdict.FINDING


@pytest.mark.parametrize(
    ("offset", "error", "verdict"), [(100, 0, Verdict.INCONCLUSIVE), (0, 1e-3, Verdict.FINDING)]
)
def test_a_one_pass_variance_is_excused_only_where_it_cancels(source, planted, offset, error, verdict):
    def one_pass(x):
        variance = (x * x).mean(-1, keepdim=True) - x.mean(-1, keepdim=True) ** 2
        return (x - x.mean(-1, keepdim=True)) * (variance + 1e-5).rsqrt() * (1 + error)

    text = source("return torch.nn.functional.layer_norm(x, [8])", f"torch.randn(3, 8) + {offset}")
    assert planted(text, lambda model: one_pass).verdict is verdict


@pytest.mark.parametrize(("error", "is_found"), [(1e-7, False), (1e-5, True)])
def test_a_gate_may_be_off_by_an_ulp_of_one_and_no_more(source, planted, error, is_found):
    text = source("return torch.nn.functional.glu(x)", "torch.tensor([80.0, -14.0])")
    result = planted(text, lambda model: lambda x: x[:1] * (x[1:].sigmoid() + error))
    assert (result.verdict is Verdict.FINDING) == is_found


@pytest.mark.parametrize(("error", "is_found"), [(4e-6, False), (1e-4, True)])
def test_an_fft_may_spread_the_rounding_of_its_largest_term_and_no_more(source, planted, error, is_found):
    text = source("return torch.fft.rfft(x).real", "torch.ones(10)")
    result = planted(text, lambda model: lambda x: model(x) + error)
    assert (result.verdict is Verdict.FINDING) == is_found


@pytest.mark.parametrize(
    ("size", "shift", "is_found"), [(900, 6e-5, False), (900, 2e-3, True), (1200, 6e-5, True)]
)
def test_an_interpolation_may_round_a_position_that_is_not_exact(source, planted, size, shift, is_found):
    resized = f"return torch.nn.functional.interpolate(x, {size}, mode='linear')"
    text = source(resized, "torch.arange(600.0).reshape(1, 1, -1) % 2")
    # The slope is 1, and an ulp of a position beyond 512 is 6e-5.
    off = torch.zeros(size).index_fill(0, torch.arange(size - 60, size - 2), shift)
    assert (planted(text, lambda model: lambda x: model(x) + off).verdict is Verdict.FINDING) == is_found


@pytest.mark.parametrize(("shift", "is_found"), [(3e-5, False), (2e-3, True)])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_position_that_comes_from_a_scale_factor_may_round(source, planted, mode, shift, is_found):
    resized = f"return torch.nn.functional.interpolate(x, scale_factor=(1, 1.699), mode='{mode}')"
    text = source(resized, "torch.arange(603.0).reshape(1, 1, 1, -1) % 2")
    off = torch.zeros(1024).index_fill(0, torch.arange(960, 1020), shift)
    assert (planted(text, lambda model: lambda x: model(x) + off).verdict is Verdict.FINDING) == is_found


@pytest.mark.parametrize(
    ("length", "error", "is_found"), [(4000, 7e-6, False), (4000, 1 / 4000, True), (8, 7e-6, True)]
)
def test_a_long_variance_may_be_a_running_sum_but_not_biased(source, planted, length, error, is_found):
    text = source("return x.var()", f"torch.randn({length}) * 3")
    assert (
        planted(text, lambda model: lambda x: model(x) * (1 + error)).verdict is Verdict.FINDING
    ) == is_found


@pytest.mark.parametrize(
    ("body", "call", "error", "is_found"),
    [
        ("x.cumsum(0)[-50:]", "torch.rand(6000)", 5e-6, False),
        ("x.cumsum(0)[-50:]", "torch.rand(6000)", 1 / 6000, True),
        ("x.cumsum(0)[:8]", "torch.rand(6000)", 5e-6, True),
        ("x.exp()", "torch.tensor([80.5])", 4e-6, False),
        ("x.exp()", "torch.tensor([80.5])", 2e-5, True),
        ("x.exp()", "torch.tensor([2.5])", 4e-6, True),
    ],
)
def test_a_long_cumsum_and_a_large_exp_lose_digits_but_no_more(source, planted, body, call, error, is_found):
    result = planted(source(f"return {body}", call), lambda model: lambda x: model(x) * (1 + error))
    assert (result.verdict is Verdict.FINDING) == is_found


def one_by_one(terms):
    total = torch.zeros(())
    for term in terms:
        total += term
    return total


@pytest.mark.parametrize("is_short", [False, True])
@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        ("x.logsumexp(0)", lambda x, n: one_by_one((x[:n] - 1).exp()).log() + 1),
        (
            "torch.nn.functional.mse_loss(x, x * 0 + 0.3)",
            lambda x, n: one_by_one((x[:n] - 0.3) ** 2) / len(x),
        ),
        ("x.var()", lambda x, n: one_by_one((x[:n] - x.mean()) ** 2) / (len(x) - 1)),
    ],
)
def test_equal_terms_may_be_added_one_by_one_but_none_left_out(source, planted, body, kernel, is_short):
    text = source(f"return {body}", "torch.cat([torch.randint(-1, 2, (4132,)), torch.ones(1)])")
    result = planted(text, lambda model: lambda x: kernel(x, len(x) - is_short))
    assert (result.verdict is Verdict.FINDING) == is_short


@pytest.mark.parametrize(("scale", "is_found"), [(1.0, False), (1.05, True)])
def test_half_attention_with_a_wide_softmax_may_be_fused(source, planted, scale, is_found):
    call = ", ".join(["(torch.randn(8, 2, 3, 2) * 2).half().requires_grad_()"] * 3)
    plain = "return (x @ y.mT).float().softmax(-1).half() @ z"
    # Only the gradient of the query is scaled.
    query = f"x.detach() + (x - x.detach()) * {scale}"
    fused = f"return torch.nn.functional.scaled_dot_product_attention({query}, y, z, scale=1.0)"
    result = planted(*(source(body, call, parameters="x, y, z") for body in (plain, fused)))
    assert (result.verdict is Verdict.FINDING) == is_found


@pytest.mark.parametrize(("error", "verdict"), [(3e-4, Verdict.INCONCLUSIVE), (3e-2, Verdict.FINDING)])
def test_a_bias_that_cancels_a_norm_does_not_hide_its_rounding(source, planted, error, verdict):
    body = "return torch.nn.functional.layer_norm(x, [2], torch.ones(2), torch.tensor([0.86, -0.86]))"
    text = source(body, "torch.tensor([-0.538, -0.527])")
    assert planted(text, lambda model: lambda x: model(x) + error).verdict is verdict


def test_attention_without_dropout_rounds_like_any_other_operator(source, planted):
    call = "torch.randn(1, 1, 4, 4) / 10 + 10, torch.randn(1, 1, 4, 4)"
    text = source("return torch.nn.functional.scaled_dot_product_attention(x, x, y)", call, parameters="x, y")
    assert planted(text, lambda model: lambda x, y: model(x, y) * (1 + 4e-6)).verdict is Verdict.PASS
    assert planted(text, lambda model: lambda x, y: model(x, y) * 1.01).verdict is Verdict.FINDING


@pytest.mark.parametrize(
    ("last", "verdict"), [(-1 + 2**-24, Verdict.INCONCLUSIVE), (-0.999, Verdict.FINDING)]
)
def test_only_a_sum_within_its_error_of_zero_may_be_zero(source, planted, last, verdict):
    call = f"torch.tensor([1.0, {last}])"
    assert (
        planted(source("return x.sum() == 0", call), source("return x.sum() != 0", call)).verdict is verdict
    )


@pytest.mark.parametrize(
    "largest",
    [
        "torch.linalg.vector_norm(x, float('inf'))",
        "torch.cdist(x[None], x[None] * 0, float('inf'))",
        "x.new_zeros(1).scatter_reduce(0, torch.zeros(2).long(), x, 'amax')",
    ],
)
def test_noise_leaves_the_gradient_of_a_maximum_where_it_is(source, largest):
    with load_case(source(f"return {largest}", "torch.tensor([1.0, 3.0], requires_grad=True)")) as case:
        (plain,) = Observer(case).observe(case.model(), [0])
        for seed in range(NOISY_RUNS):
            (noisy,) = Observer(case, around=functools.partial(Noise, seed)).observe(case.model(), [0])
            torch.testing.assert_close(noisy.gradients, plain.gradients)


@pytest.mark.parametrize("norm", ["instance_norm(x)", "layer_norm(x, [3])", "group_norm(x, 1)"])
@pytest.mark.parametrize(("mean", "rule"), [(1e5, "rounding"), (100, None)])
def test_a_norm_may_give_nan_only_where_its_variance_has_no_digit_left(source, planted, norm, mean, rule):
    text = source(f"return torch.nn.functional.{norm}", f"torch.tensor([[[0.0, 1, 2]]]) + {mean}")
    result = planted(text, lambda model: lambda x: x * float("nan"))
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


@pytest.mark.parametrize("width", [8, 2**16])
@pytest.mark.parametrize("padding", ["-1e9", "x.sum() - 1e9"])
def test_padding_lends_no_tolerance(source, planted, width, padding):
    text = source(f"return torch.cat([x * 2, torch.zeros({width}) + ({padding})]).log_softmax(0)")
    off = torch.zeros(width + 4).index_fill(0, torch.tensor(1), 0.01)
    assert planted(text, lambda model: lambda x: model(x) + off).verdict is Verdict.FINDING


@pytest.mark.parametrize("rows", [4, 2**13])
@pytest.mark.parametrize("step", ["x * 1.1", "torch.nn.functional.gelu(x)", "torch.fft.rfft(x).abs()"])
def test_large_rows_lend_a_small_one_no_tolerance(source, planted, rows, step):
    text = source(f"return {step}", f"torch.cat([torch.rand(1, 32) + 1, torch.rand({rows}, 32) * 1e6])")

    def off_by(error):
        def run(model, x):
            result = next_up(model(x))
            result[0, 0] *= 1 + error
            return result

        return planted(text, lambda model: functools.partial(run, model)).verdict

    assert (off_by(0), off_by(1e-3)) == (Verdict.PASS, Verdict.FINDING)


def test_a_bug_of_dispatch_modes_is_not_rounding(source, planted):
    """This stands for an operator that goes wrong under any mode, as `pinv`'s complex gradient has."""
    top = "from torch.utils._python_dispatch import _get_current_dispatch_mode as mode"
    text = source("return x * 1.1 + (5 if mode() else 0)", top=top)
    assert planted(text, source("return x * 1.1 + 5")).verdict is Verdict.FINDING


def test_a_result_as_accurate_as_eagers_passes_with_its_worst_error(source, planted):
    text = source("return (x + 1e4) - 1e4", "torch.ones(2) / 3", "torch.ones(2)")
    result = planted(text, source("return x.clone()"))
    error = abs(float(torch.tensor(1 / 3) + 1e4 - 1e4) - 1 / 3)
    assert result.verdict is Verdict.PASS
    assert (result.errors.absolute, result.errors.relative) == pytest.approx((error, error * 3), rel=0.01)
    assert f"agree to {result.errors.scaled:.0e} of their size" in result.detail
    assert planted(text, text).errors == Errors(0.0, 0.0)
    assert planted(text, source("return x / 0")).errors == Errors(None, None, None)


def test_rounding_far_beyond_eagers_own_is_no_pass(source, planted):
    """Here eager happens to be nearly exact."""
    text = source("return (x + 4096.000001) - 4096", "torch.ones(2)")
    assert planted(text, source("return x + 2**-11", "torch.ones(2)")).rule == "rounding"


def test_rounding_in_a_result_that_should_be_zero_passes(source, planted):
    for body, verdict in (("x * 1.1 - x * 1.1", Verdict.PASS), ("x.clamp(max=0)", Verdict.FINDING)):
        text = source(f"return {body}", "torch.ones(2)")
        assert planted(text, lambda model: lambda x: model(x) + 1e-7).verdict is verdict


def test_a_running_average_that_cancels_may_round_and_must_be_right(source, planted):
    def with_inputs(body):
        inputs = "x := torch.randn(7, 64) * 40, x.mean(0) * -3"
        return source(f"w = torch.ones(64)\n{body}", inputs, parameters="x, mean")

    update = "torch.native_batch_norm(x, w, w, mean, w.clone(), True, {}, 1.0)"
    eager, by_hand = with_inputs(update.format(0.75)), with_inputs("mean.lerp_(x.sum(0) * (1 / 7), 0.75)")
    assert planted(eager, by_hand).verdict is not Verdict.FINDING
    assert planted(eager, with_inputs(update.format(0.7501))).verdict is Verdict.FINDING


def test_a_running_average_that_is_the_bias_too_leaves_the_result_open(source, planted):
    def case(body):
        return source(body, "torch.randn(3, 4), torch.randn(4), torch.rand(4)", parameters="x, bias, var")

    norm = "return torch.native_batch_norm(x, None, bias, {}, var, True, 0.5, 0.1)[0]"
    assert planted(case(norm.format("bias")), case(norm.format("bias") + " + 1")).rule == "overlapping-write"
    apart = norm.format("bias.clone()")
    assert planted(case(apart), case(apart + " + 1")).verdict is Verdict.FINDING


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("body", ["x.sum()", "x.norm()", "torch.nn.functional.mse_loss(x, x * 0.3)"])
def test_a_long_sum_in_a_half_type_is_not_allowed_to_double(source, planted, body, dtype):
    text = source(f"return {body}", f"torch.full((100000,), 0.3, dtype=torch.{dtype})")
    assert planted(text, lambda model: lambda x: model(x) * 2).verdict is Verdict.FINDING
