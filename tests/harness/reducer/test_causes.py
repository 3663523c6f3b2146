import pytest
import torch

from torchtrip.harness.needs import operators
from torchtrip.harness.reducer import cause, needs, reduce, unnamed_calls


def is_bool(args, kwargs):
    return args[0].dtype == torch.bool


@pytest.fixture
def key(recorder):
    return lambda source, backend: cause(reduce(source, backend, recorder).source, backend, recorder)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("x // 2", "floor_divide"),
        ("torch.floor_divide(x, 2)", "floor_divide"),
        ("x.floor_divide_(2)", "floor_divide"),
        ("torch.clip(x, 0)", "clamp"),
        ("torch.special.expit(x)", "sigmoid"),
        ("F.batch_norm(x, x, x)", "batch_norm"),
        ("torch.linalg.inv(x)", "linalg_inv"),
    ],
)
def test_spellings_share_a_name(spelling, name, case):
    source = case(f"return {spelling}", before="import torch.nn.functional as F")
    assert operators(needs(source)) == (name,)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("return x + 1, format(0, '12')", ("format",)),
        ("return x + 1, dict(collections.ChainMap({}, {}))", ("ChainMap",)),
        ("return x + 1, list(range(3, 0))", ("list", "range")),
        ("return {}.setdefault(1, x)", ("setdefault",)),
        ("return torch._C._nn._parse_to(None)", ("_parse_to",)),
        ("return torch.ops.quantized.add.out(x, x)", ("add",)),
        ("for i in range(2):\n    x = torch.cumsum(x, len(x))\nreturn sorted([x]), float('nan')", ()),
        ("raise ValueError('no')", ()),
    ],
)
def test_a_function_that_is_no_need_is_named_beside_the_cause(body, names, case):
    assert unnamed_calls(case(body, before="import collections"), ("any:arithmetic",)) == names


def test_a_list_beside_a_needed_operator_is_only_its_operand(case):
    assert unnamed_calls(case("return torch.stack(list(x))"), ("stack",)) == ()


def test_what_is_called_between_calls_is_named(case):
    hook = "\n\ndef before_call(model, index):\n    model.register_forward_hook(print)\n"
    assert unnamed_calls(case("return x + 1") + hook, ("py:before-call",)) == ("register_forward_hook",)


def test_a_layer_is_named_as_its_function(case):
    assert needs(case("return self.norm(x)", init="self.norm = torch.nn.BatchNorm1d(4)")) == {"batch_norm"}


@pytest.mark.parametrize(
    "body",
    [
        "return (x > 0).cumsum(0)",
        "return torch.cumsum(x.bool(), dim=1).double().exp()",
        "m = x.long() == 0\nfor i in range(2):\n    x = x + m.t().cumsum(-1).t()\nreturn x",
    ],
)
def test_one_bug_has_one_key(body, case, faulty, key):
    assert key(case(body), faulty("cumsum", is_bool)) == ("cumsum", "data:bool")


def test_only_the_compiler_setting_that_is_needed_stays_and_is_named(case, key):
    settings = {f"torch._inductor.config.{name}": 256 for name in ("max_fusion_size", "cpp.simdlen", "dce")}
    source = case("return x.sin()", before=f"COMPILER_SETTINGS = {settings}")
    found = key(source, lambda text: 'simdlen": 256' in text.replace("'", '"') and "sin" in text)
    assert found == ("setting:cpp.simdlen", "sin")


def test_an_infinity_beside_the_nan_that_is_needed_goes(case, faulty, recorder):
    source = case("return x.nan_to_num()", "torch.tensor([float('inf'), 1.0, float('nan')] * 3)")
    backend = faulty("nan_to_num", lambda args, kwargs: args[0].isnan().any())
    assert "data:inf" not in cause(source, backend, recorder)
    assert 'return [torch.tensor([float("nan")])]' in reduce(source, backend, recorder).source


def test_an_input_that_only_moves_the_random_stream_goes(case, faulty, recorder):
    source = case("return x, y.exp()", "torch.randn(2), torch.randn(2)", "x, y")
    backend = faulty("exp", lambda args, kwargs: abs(args[0].flatten()[0] - 0.0617) < 1e-3)
    assert "return x.exp()" in reduce(source, backend, recorder).source


def test_special_values_in_a_tensor_too_large_to_write_out_are_reduced(case, faulty, recorder):
    source = case(
        "return x.nan_to_num()", "torch.tensor([1, float('nan'), 2])[torch.randint(3, (8, 12, 20))]"
    )
    backend = faulty("nan_to_num", lambda args, kwargs: args[0].isnan().any())
    assert 'return [torch.tensor([float("nan")])]' in reduce(source, backend, recorder).source


def test_different_bugs_have_different_keys(case, faulty, key):
    source = case("return (x > 0).cumsum(0), x.half().cumsum(0), (x > 0).sum(0)")
    halves = faulty("cumsum", lambda args, _: args[0].dtype == torch.float16)
    assert key(source, halves) == ("cumsum", "data:float16")
    assert key(source, faulty("sum", is_bool)) == ("data:bool", "sum")


@pytest.mark.parametrize("consumer", ["erf()", "cumprod(0)", "softmax(0)"])
def test_an_operator_that_only_shows_the_failure_is_left_out(consumer, case, faulty, recorder):
    backend = faulty("cumsum")
    assert cause(case(f"return x.cumsum(0).{consumer}"), backend, recorder) == ("cumsum",)


def test_an_incidental_dtype_or_a_required_keyword_is_left_out(case, faulty, recorder):
    source = case("return torch.roll(x, shifts=1)", "torch.randn(3, dtype=torch.float64)")
    assert cause(source, faulty("roll"), recorder) == ("roll",)


def test_a_bug_of_any_arithmetic_does_not_claim_the_whole_dtype(case, faulty, recorder):
    def is_short(args, kwargs):
        return args[0].dtype == torch.int16

    backend = faulty("add", is_short) | faulty("mul", is_short) | faulty("sub", is_short)
    keys = {cause(case(f"return x {op} 3", "torch.ones(2).short()"), backend, recorder) for op in "+-*"}
    assert keys == {("any:arithmetic", "data:int16")}


def test_a_key_is_never_empty(case, recorder):
    assert cause(case("return x"), lambda source: True, recorder)


def test_adding_to_a_list_is_no_tensor_operator(case):
    assert needs(case("a = [x]\na += [x]\nreturn a")) == {"py:container-method"}


def test_a_layers_odd_constant_and_an_unprintable_key_are_needs(case):
    init = 'self.layers = torch.nn.ModuleDict({"a\\n": torch.nn.ConstantPad1d(1, 1e15)})'
    assert {"py:large-float", "py:non-ascii-string"} <= needs(case("return x", init=init))
