"""What torch leaves unspecified excuses the elements that depend on it, and no others."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchtrip.oracles.compare.sensitivity import REASONS
from torchtrip.oracles.eager.case import RUN_SEED
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind, Verdict

# Each expression is open for x = [1, 1, 2, 3].
OPEN = {
    "random": "torch.rand(4)",
    "uninitialized": "torch.empty(4, dtype=torch.uint8)",
    "nondeterministic": "torch.full((4,), next(COUNTER))",
    "grad-mode": "x + 1000 * (not torch.is_grad_enabled())",
    "ties": "x.sort().indices[:2]",
    "unsorted-topk": "x.cumsum(0).topk(3, sorted=False).values",
    "out-of-range-cast": "(x * 1e20).to(torch.int32) // 2**30",
    "nan-bits": "(x * float('nan')).signbit()",
    "infinity": "torch.complex(x, 1 / (x - 1)).mul(2).real[:2].nan_to_num()",
    "denormal": "x % 1e-40",
    "partial-product": "(x * torch.tensor([1e-30, 1e-30, 1e30, 1e30])).prod(0, keepdim=True)",
    "integer-power": "x.long()[2:] ** 256 % 7",
    "repeated-index": "torch.zeros(4).index_put((x.long(),), torch.arange(4.0))[1:2]",
    "non-unique-factorization": "torch.linalg.svd(x.reshape(2, 2)).U",
    "overlapping-write": "(z := x.repeat(2, 1))[:, 1:].add_(z[:, :-1])[:, 1:]",
}
# These are in test_undefined.py.
OF_BACKENDS = ("extremal-values", "left-open-by-backend")
SETTLED = [
    "x.sort(stable=True).indices",
    "x.sort().values",
    "x.cumsum(0).sort().indices",
    "x.argmin()",
    "x.to(torch.int32)",
    "x.signbit()",
    "torch.zeros(4).index_put((x.long(),), x)",
    "x % 1e-30",
    "x.double() % 1e-40",
    "(x * 1e-30).prod()",
    "(x * torch.tensor([1e-30, 1, 1, 1e30])).prod()",
    "(x * torch.tensor([1e-30, 1e-30, 1e1, 1e1])).reshape(2, 2).prod(1)",
    "(x * torch.tensor([1e-30, 1e-30, 1e1, 1e1])).prod()",
    "torch.tensor([2**63 - 100]) ** 1 % 7",
    "x.long() ** 39 % 7",
    "2 ** x.int()",
    "x.to(torch.uint8) ** 9",
    "x.lerp(x, 0.5)",
    "(x * 1e20).std() / 1e20",
    "torch.std_mean(x * 1e30)[1] / 1e30",
    "torch.empty(4).fill_(2)",
    "(z := x.repeat(2, 1))[:, ::2].add_(z[:, 1::2])",
    "(z := x.repeat(2, 1)).T.mul_(z.T)",
    "(z := x.repeat(2, 1))[:, 1:].add_(z[:, :-1])[:, 0]",
    "torch.rand(4).copy_(x)",
    "torch.zeros_like(torch.rand(4))",
    "torch.nn.functional.dropout(x, training=False)",
    "torch.zeros(4).index_put((x.long(),), x, accumulate=True)",
    "torch.linalg.svd(x.reshape(2, 2)).S",
]
# For the reasons that bound what they leave open: another result that is right.
BOUNDED = {
    "random": "1 - torch.rand(4)",
    "ties": "1 - x.sort().indices[:2]",
    "unsorted-topk": "x.cumsum(0).topk(3, sorted=False).values.roll(1)",
    "repeated-index": "torch.zeros(1)",
    "non-unique-factorization": "-torch.linalg.svd(x.reshape(2, 2)).U",
}
X = "torch.tensor([1.0, 1.0, 2.0, 3.0])"
COUNTING = {"top": "import itertools\nCOUNTER = itertools.count()"}


def spoiling(position):
    def fault(model):
        def run(x):
            outputs = list(model(x))
            outputs[position] = outputs[position] + 1000
            return tuple(outputs)

        return run

    return fault


def test_every_reason_is_tried():
    assert {*OPEN, "rounding", "undefined-gradient", "signed-zero", "corner", *OF_BACKENDS} == set(REASONS)


@pytest.mark.parametrize("reason", OPEN)
def test_only_the_dependent_output_is_excused(source, planted, reason):
    text = source(f"return ({OPEN[reason]}).float().flip(0)[None], x * 2", X, **COUNTING)
    # Where the right results can be listed or sampled, this is none of them.
    assert planted(text, spoiling(0)).rule == (None if reason in BOUNDED else reason)
    independent = planted(text, spoiling(1))
    assert independent.verdict is Verdict.FINDING
    assert "output[1]" in independent.detail


# Ways for a settled row `y` to meet an open one, `h`. Each leaves `y` first in the flattened results.
MEETINGS = [
    "return y, h",
    "return torch.cat([y, h])",
    "z = torch.zeros(2, 4)\nz[0] = y\nz[1].copy_(h)\nreturn z",
    "z = h.repeat(2)\nz[:4] = y\nreturn z",
    "return torch.where(torch.arange(8) < 4, y.repeat(2), h.repeat(2))",
    "return torch.stack([y, h]).cumsum(1)",
    "return torch.stack([y, h]) @ (torch.eye(4) + 0.1)",
    "return torch.stack([y, h]).sort(1).values",
    "return torch.stack([y, h])[torch.tensor([0, 1, 1])] * 2",
    "return torch.conv1d(torch.stack([y, h])[:, None], torch.ones(1, 1, 2))",
    "return torch.stack([y, h]).softmax(1), h",
    "return y * 1, h * float(h[0])",
    "return y * 1, h[h > 0.5], h",
    "return torch.cat([y, h if h[0] > 0.5 else h + 1])",
    "self.total += h\nreturn y, h",
]
# Neighbours that leave nothing open, and are only large or not finite.
LOUD = ["x * 0 - 1e9", "x * 1e6 + 0.1", "x * float('-inf')", "x * float('nan')"]


def meeting(source, hazard, steps, how, fault=""):
    """`fault` follows the lines that make both rows."""
    body = f"y = (x + torch.arange(4.0)){''.join(steps)}\nh = ({hazard}).float().flatten().repeat(4)[:4]\n"
    return source(
        f"{body}{fault}\n{how}", X, init='self.register_buffer("total", torch.zeros(4))', **COUNTING
    )


steps_of_y = st.lists(st.sampled_from([".sqrt()", ".mul(0.7)", ".add(0.5)", ".flip(0)"]), max_size=2)


@pytest.mark.parametrize("hazard", [*OPEN.values(), *LOUD])
@settings(max_examples=6)
@given(steps_of_y, st.sampled_from(MEETINGS), st.integers(0, 3), st.sampled_from([0.01, 9.0]))
def test_a_hazard_in_other_elements_never_hides_a_wrong_one(source, planted, hazard, steps, how, at, error):
    fault = f"y = y + {error} * (torch.arange(4) == {at})"
    result = planted(meeting(source, hazard, steps, how), meeting(source, hazard, steps, how, fault))
    assert (result.verdict, result.kind) == (Verdict.FINDING, Kind.VALUE), result.detail
    assert result.mismatch.where in (("output",), ("output", 0))


@pytest.mark.parametrize("how", MEETINGS)
@settings(max_examples=3)
@given(st.sampled_from(sorted(set(OPEN) - {"nondeterministic", "uninitialized", "grad-mode"})), steps_of_y)
def test_whatever_an_open_element_reaches_is_excused(source, planted, how, reason, steps):
    other = "h = (h.nan_to_num(0, 0, 0) < 0.5) * 7.0 + torch.arange(4) / 9"
    wrong = (
        meeting(source, BOUNDED[reason], steps, how)
        if reason in BOUNDED
        else meeting(source, OPEN[reason], steps, how, other)
    )
    result = planted(meeting(source, OPEN[reason], steps, how), wrong)
    assert result.rule == reason or (reason in BOUNDED and result.verdict is Verdict.PASS), result.detail


# For the same x: an expression, an element of it that is open, and one that is not.
PARTLY_OPEN = [
    ("ties", "x.sort().indices", 1, 2),
    ("ties", "x.flip(0).topk(3).indices", 2, 1),
    ("ties", "x.cummax(0).indices", 1, 2),
    ("ties", "x.reshape(2, 2).median(1).indices", 0, 1),
    ("ties", "torch.max_pool1d_with_indices(x[None], 2)[1]", 0, 1),
    ("ties", "torch.arange(4.0)[x.argsort()]", 0, 3),
    ("random", "torch.zeros(2, 2).scatter(1, torch.stack([torch.randint(2, [1]), x[:1].long()]), 1.0)", 0, 2),
    ("random", "x * (torch.cat([torch.rand(2), x[2:]]) > 1e-6)", 0, 2),
    ("out-of-range-cast", "(x * 1e9).int().float().cumsum(0) / 1e9", 3, 2),
    ("out-of-range-cast", "(x * 1e9).reshape(2, 2).sum(1, dtype=torch.int32) // 2**29", 1, 0),
    ("nan-bits", "(x - 2).sqrt().signbit()", 0, 3),
    ("nan-bits", "(x - 2).sqrt().view(torch.int32) // 2**29", 0, 3),
    ("infinity", "torch.complex(x, 1 / (x - 1)).mul(2).real", 0, 3),
    ("infinity", "torch.conv1d(x[None], 1 / (x[1:3, None, None] - 1), padding=1)", 0, 7),
    ("infinity", "torch.conv1d(x[None], (-x[:1, None, None]).sqrt(), padding=1)", 0, 1),
    ("infinity", "x.lerp(1 / (x - 1), 0.5)", 0, 3),
    ("denormal", "x % torch.tensor([1e-40, 1e-30, 1e-30, 1e-30])", 0, 1),
    ("integer-power", "x.long() ** 256 % 7", 2, 0),
    ("repeated-index", "torch.zeros(4).index_put((x.long(),), torch.arange(4.0))", 1, 2),
    ("repeated-index", "torch.zeros(4).index_copy(0, x.long(), torch.arange(4.0))", 1, 2),
    ("repeated-index", "torch.zeros(4).scatter(0, x.long(), torch.arange(4.0))", 1, 2),
    ("repeated-index", "torch.zeros(4).put(x.long(), torch.arange(4.0))", 1, 2),
]


@pytest.mark.parametrize(("reason", "expression", "is_open", "is_settled"), PARTLY_OPEN)
def test_an_operator_leaves_open_only_some_elements(source, planted, reason, expression, is_open, is_settled):
    text = source(f"return ({expression}).float().flatten()", X)

    def wrong_at(element):
        return planted(text, lambda model: lambda x: model(x).index_fill(0, torch.tensor(element), 1000))

    assert wrong_at(is_open).rule == (None if reason in BOUNDED else reason)
    assert wrong_at(is_settled).verdict is Verdict.FINDING


@pytest.mark.parametrize(
    ("body", "other", "kind"),
    [
        ("torch.rand(4)", "torch.rand(4).double()", Kind.DTYPE),
        ("torch.rand(4)", "torch.rand(5)", Kind.SHAPE),
        ("x * float(torch.rand(()))", "x.double()", Kind.DTYPE),
        ("x * float(torch.rand(()))", "x[:3]", Kind.SHAPE),
        ("x.expand(9, 4)[torch.rand(9) > 0.5]", "torch.ones(0, 4)", Kind.VALUE),
        ("x.expand(9, 4)[torch.rand(9) > 0.5]", "torch.ones(0, 5)", Kind.SHAPE),
        ("x.double() if torch.rand(()) < 1e-6 else x + 1", "x.double() if torch.rand(()) > 0 else x", None),
    ],
)
def test_a_dtype_or_shape_is_open_only_if_another_answer_changes_it(source, planted, body, other, kind):
    result = planted(source(f"return {body}", X), source(f"return {other}", X))
    assert (result.kind, result.rule) == (kind, None if kind else "random")


@pytest.mark.parametrize("neighbour", ["float('nan')", "float('inf')", "float('-inf')", "0.0"])
@pytest.mark.parametrize("body", ["x.sqrt()", "x.sqrt().reshape(2, 2).softmax(1)", "x.log() * x"])
def test_a_gradient_is_open_only_where_it_passes_through_a_non_finite_value(source, planted, neighbour, body):
    call = f"torch.tensor([{neighbour}, 1.0, 2.0, 3.0], requires_grad=True)"

    def wrong_at(element):
        hook = f"x = x.clone()\nx.register_hook(lambda g: g.index_fill(0, torch.tensor({element}), 7))\n"
        return planted(source(f"return {body}", call), source(f"{hook}return {body}", call))

    assert wrong_at(0).rule == "undefined-gradient"
    assert wrong_at(3).kind is Kind.GRADIENT


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("x.relu().rsqrt()", "undefined-gradient"),
        ("1 / x.clamp(min=0)", "undefined-gradient"),
        ("x.relu().sqrt()", None),
        ("x.std()", None),
    ],
)
def test_a_gate_may_turn_only_an_infinite_gradient_that_comes_in_into_nan(source, planted, body, rule):
    call = "torch.tensor([-1.0, -1.0], requires_grad=True)"
    hook = "x = x.clone()\nx.register_hook(lambda g: g * float('nan'))\n"
    result = planted(source(f"return {body}", call), source(f"{hook}return {body}", call))
    assert (result.kind, result.rule) == (None if rule else Kind.GRADIENT, rule)


@pytest.mark.parametrize(
    "masked",
    [
        "torch.nn.functional.scaled_dot_product_attention(x, x, x, mask)",
        "(x + mask).softmax(-1)",
        "(x + mask).log_softmax(-1)[..., 0]",
        "(x + mask).amax(-1)",
    ],
)
def test_a_mask_of_minus_infinity_excuses_no_gradient(source, planted, masked):
    call = "torch.randn(1, 1, 2, 2, requires_grad=True)"
    body = f"mask = torch.full((2, 2), float('-inf')).triu(1)\nreturn {masked}"
    hook = "x = x.clone()\nx.register_hook(lambda g: g + torch.tensor([[1.0, 0], [0, 0]]))\n"
    assert planted(source(body, call), source(hook + body, call)).kind is Kind.GRADIENT


def test_an_open_element_that_is_close_all_the_same_passes(source, planted):
    text = source("return (x * 1e20).int().float().sign().abs()")
    assert planted(text, lambda model: lambda x: model(x) * (1 + 1e-5)).verdict is Verdict.PASS
    assert planted(text, lambda model: lambda x: model(x) * 1.01).rule == "out-of-range-cast"


ZEROS = "torch.zeros(4)"


@pytest.mark.parametrize(
    ("body", "call", "legal", "illegal"),
    [
        ("x.argsort()", ZEROS, "torch.tensor([2, 0, 3, 1])", "torch.full((4,), 999)"),
        ("x.argsort()", ZEROS, "torch.tensor([3, 2, 1, 0])", "torch.tensor([0, 0, 1, 1])"),
        ("x.argsort()", "torch.zeros(500)", "torch.arange(500).roll(7)", "torch.arange(500) // 2"),
        ("x.topk(2).indices", "torch.zeros(40)", "torch.tensor([39, 17])", "torch.tensor([17, 17])"),
        ("x.median(0).indices", "torch.tensor([1.0, 0, 1, 2, 1])", "torch.tensor(4)", "torch.tensor(3)"),
        ("x.cummax(0).indices", X, "torch.tensor([0, 0, 2, 3])", "torch.tensor([0, 2, 2, 3])"),
        ("x[:2].put(torch.zeros(2).long(), x[2:])", X, "torch.tensor([2.0, 1])", "torch.tensor([2.5, 1])"),
        (
            "x[:2].scatter(0, torch.zeros(2).long(), x[2:])",
            X,
            "torch.tensor([2.0, 1])",
            "torch.tensor([5.0, 1])",
        ),
        (
            "torch.linalg.qr(x.view(2, 2)).R",
            X,
            "-torch.linalg.qr(x.view(2, 2)).R",
            "torch.linalg.qr(x.view(2, 2)).R * 2",
        ),
    ],
)
def test_an_unspecified_result_must_be_a_legal_one(source, planted, body, call, legal, illegal):
    results = [
        planted(source(f"return {body}", call), source(f"return {other}", call)) for other in (legal, illegal)
    ]
    assert [result.verdict for result in results] == [Verdict.INCONCLUSIVE, Verdict.FINDING]


@pytest.mark.parametrize(
    ("operand", "rule"),
    [
        ("x * 2", None),
        ("x + 0.5", None),
        ("x / 0.5", None),
        ("x.expand(2, 1).sum(0)", None),
        ("x * 0.2 * 10", "rounding"),
        ("x * 6 / 3", "rounding"),
    ],
)
def test_a_step_is_excused_only_if_its_operand_can_round_otherwise(source, planted, operand, rule):
    result = planted(*(source(f"return {operand} {sign} 1", "torch.tensor([0.5])") for sign in (">=", ">")))
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


def test_a_sum_that_cancels_may_have_either_sign(source, planted):
    body = "return (x * 0.1 - x / 10 + 1e-9).sum(0, keepdim=True).sign()"
    assert all(
        planted(source(body), source(f"return torch.full((1,), {sign}.0)")).kind is None
        for sign in (-1, 0, 1)
    )


@pytest.mark.parametrize(("element", "rule"), [(1, "ties"), (2, None)])
@pytest.mark.parametrize("body", ["torch.max_pool1d(x[None], 2)", "x.reshape(2, 2).sort().values"])
def test_a_gradient_may_go_to_either_of_two_equals(source, planted, body, element, rule):
    call = f"{X}.requires_grad_()"
    hook = f"x = x.clone()\nx.register_hook(lambda g: g.index_fill(0, torch.tensor({element}), g[0]))\n"
    result = planted(source(f"return {body}", call), source(f"{hook}return {body}", call))
    assert (result.kind, result.rule) == (None if rule else Kind.GRADIENT, rule)


@pytest.mark.parametrize(("lost", "rule"), [((), None), ([Aspect.RANDOM], "random")])
@pytest.mark.parametrize("seed", [RUN_SEED, 5])
def test_a_program_that_seeds_itself_has_one_right_answer(source, planted, seed, lost, rule):
    text = source(f"torch.manual_seed({seed})\nreturn torch.rand(4)")
    assert planted(text, text, loses=lost).verdict is Verdict.PASS
    result = planted(text, source("torch.manual_seed(6)\nreturn torch.rand(4)"), loses=lost)
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


@pytest.mark.parametrize(("lost", "rule"), [((), None), ([Aspect.ATTRIBUTES], "random")])
def test_only_a_recorded_graph_may_keep_a_draw_of_python(source, planted, lost, rule):
    text = source("return x * random.random()", top="import random")
    assert planted(text, text, loses=lost).verdict is Verdict.PASS
    body = "self.kept = self.kept or random.random()\nreturn x * self.kept"
    result = planted(text, source(body, init="self.kept = 0", top="import random"), loses=lost)
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


@pytest.mark.parametrize("expression", SETTLED)
def test_a_specified_neighbour_is_not_excused(source, planted, expression):
    assert planted(source(f"return ({expression}).float(),", X), spoiling(0)).verdict is Verdict.FINDING


@pytest.mark.parametrize("other", ["x.prod(dtype=torch.int64)", "(x.long().to_sparse() ** 2).to_dense()"])
def test_looking_at_one_operator_does_not_lose_the_mark_of_another(source, planted, other):
    text = source(f"return (x * 1e30).long() // 2**60, {other}", X)
    assert planted(text, spoiling(0)).rule == "out-of-range-cast"


@pytest.mark.parametrize(
    ("quotient", "rule"),
    [("(x * 1j / -0.0).imag", "infinity"), ("(x * 1j / 2).imag", None), ("x / -0.0", None)],
)
def test_only_a_complex_quotient_by_zero_is_open(source, planted, quotient, rule):
    result = planted(source(f"return {quotient}", X), source("return x + 1", X))
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


def test_the_written_part_of_an_empty_tensor_is_compared(source, planted):
    text = source("y = torch.empty(4, dtype=torch.uint8)\ny[:2] = 1\nreturn y")
    for wrong, verdict in (([1, 1, 7, 9], Verdict.INCONCLUSIVE), ([1, 2, 7, 9], Verdict.FINDING)):
        assert planted(text, source(f"return torch.tensor({wrong}, dtype=torch.uint8)")).verdict is verdict


def test_a_random_branch_leaves_earlier_outputs_compared(source, planted):
    text = source("y = x * 2\nz = x + 1 if torch.rand(()) > 0.5 else x - 1\nreturn y, z")
    assert planted(text, source("return x * 2, x + 1 if torch.rand(()) <= 0.5 else x - 1")).kind is None
    assert planted(text, spoiling(0)).verdict is Verdict.FINDING


def test_a_gradient_through_an_infinity_is_open(source, planted):
    call = "torch.zeros(2, requires_grad=True)"
    assert planted(source("return x.sqrt()", call), source("return x * 1", call)).rule == "undefined-gradient"


@pytest.mark.parametrize(
    ("body", "other", "rule"),
    [
        ("1 / (x.sum(0, keepdim=True) * 0.0)", "-1 / torch.zeros(1)", "signed-zero"),
        ("1 / (x.sum(0, keepdim=True) * 0.0)", "torch.ones(1)", None),
        ("1 / (x[:1].abs() * -0.0).sgn()", "-1 / torch.zeros(1)", "signed-zero"),
        ("1 / (x * 0.0)", "-1 / torch.zeros(4)", None),
    ],
)
def test_only_a_zero_that_comes_from_a_sum_or_a_sign_may_have_either_sign(source, planted, body, other, rule):
    result = planted(source(f"return {body}", X), source(f"return {other}", X))
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


@pytest.mark.parametrize("body", ["x.clamp(-1, 1)", "torch.nn.functional.hardtanh(x)"])
@pytest.mark.parametrize(("at", "slope", "rule"), [(1.0, 0.5, "corner"), (1.0, 2, None), (1.5, 0.5, None)])
def test_only_a_slope_between_the_two_sides_of_a_corner_is_excused(source, planted, body, at, slope, rule):
    call = f"torch.tensor([{at}], requires_grad=True)"
    other = source(f"return ({body}).detach() + {slope} * (x - x.detach())", call)
    result = planted(source(f"return {body}", call), other)
    assert (result.verdict, result.rule) == (Verdict.INCONCLUSIVE if rule else Verdict.FINDING, rule)


def test_a_weight_that_drifts_unseen_for_two_runs_is_still_followed(source, judge):
    init = "self.weight = torch.nn.Parameter(torch.zeros(4))"
    text = source("self.weight.data.add_(1)\nreturn self.weight > 2", init=init)
    assert judge(text, "script").verdict is Verdict.PASS


def test_reruns_leave_torch_as_it_was(source, planted):
    cond = torch.cond
    assert planted(source("return x * 2,"), spoiling(0)).verdict is Verdict.FINDING
    assert (torch.get_default_dtype(), torch.cond, torch.is_grad_enabled()) == (torch.float32, cond, True)


def test_an_infinite_factor_after_a_complex_convolution_is_open(source, planted):
    call = "torch.ones(1, 1, 2, dtype=torch.complex64)"
    text = source("return (torch.conv1d(x, x) * float('inf')).real", call)
    assert planted(text, source("return torch.zeros(1, 1, 1)", call)).rule == "infinity"


def test_a_deviation_is_open_where_the_square_of_an_ulp_overflows(source, planted):
    call = "torch.full((8,), 1e30)"
    assert (
        planted(source("return x.std()", call), source("return x.sum() * x.sum()", call)).rule == "infinity"
    )


def test_a_nan_in_stale_memory_excuses_no_gradient(source, planted):
    stale = "y = torch.empty(64)\ny[:4] = x\n"
    call = "torch.ones(4, requires_grad=True)"
    other = source("return x * x.detach()", call)
    # In this mode torch fills new memory with NaN.
    torch.use_deterministic_algorithms(True)
    try:
        assert planted(source(f"{stale}return y[:4] * x", call), other).verdict is Verdict.FINDING
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("step", ["* float('inf')", "/ 0.0", "* 1e112"])
def test_an_infinite_factor_is_open_only_where_it_can_be_folded(source, planted, step):
    call, wrong = "torch.ones(1, 1, 2)", "return torch.full((1, 1, 1), float('nan'))"
    for operand, rule in (("torch.conv1d(x, x)", "infinity"), ("x[..., :1]", None)):
        assert planted(source(f"return {operand} {step}", call), source(wrong, call)).rule == rule
