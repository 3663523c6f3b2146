import pytest

from torchtrip.harness.reducer import reduce

FUNCTION = """
class Custom(torch.autograd.Function):
    @staticmethod
    def forward(t, scale):
        return t * scale
    @staticmethod
    def setup_context(ctx, given, made):
        ctx.unused = 3
    @staticmethod
    def backward(ctx, g):
        return g.cumsum(0), None
"""


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("return outer(x, dim=1)", "def outer(*args, **kwargs):\n    return torch.cumsum(*args, **kwargs)"),
        (
            "options = {'dim': 1}\nreturn outer(x, **options)",
            "def inner(t, **more):\n    return t.cumsum(**more)\n"
            "def outer(t, **kwargs):\n    return inner(t, **kwargs)",
        ),
        ("return torch.cumsum(**dict(input=x, dim=1))", ""),
    ],
)
def test_forwarded_arguments_are_written_at_the_operator(case, faulty, recorder, body, before):
    fails = faulty("cumsum")
    source = reduce(case(body, before=before), fails, recorder).source
    assert fails(source) and "*" not in source and source.count("def ") == 2


def test_two_arguments_that_need_each_other_go_together(case, faulty, recorder):
    body = "return torch.nn.functional.batch_norm(x, mean, var, training=True)"
    given = case(body, "torch.randn(3, 4), torch.zeros(4), torch.ones(4)", "x, mean, var")
    fails = faulty("batch_norm", lambda args, kwargs: kwargs.get("training"))
    assert "batch_norm(x, None, None, training=True)" in reduce(given, fails, recorder).source


def test_a_custom_function_reads_as_people_write_one(case, recorder):
    def fails(source):
        names = {}
        try:
            exec(source, names)
            (x,) = names["get_inputs"]()
            names["Model"]()(x).sum().backward()
        except Exception:
            return False
        return "setup_context" in source and bool((x.grad != x.grad.flatten()[0]).any())

    given = case("return Custom.apply(x, 2.0)", "torch.randn(3, requires_grad=True)", before=FUNCTION)
    source = reduce(given, fails, recorder).source
    assert "def backward(ctx, grad):\n        return grad.cumsum(0)\n" in source
    assert "def setup_context(ctx, inputs, output):\n        pass\n" in source
    assert "Custom.apply(x)" in source


def test_an_operator_that_trusts_its_caller_keeps_arguments_that_agree(case, faulty, recorder):
    given = case("return torch.ops.aten.upsample_nearest1d(x, [10], 2.0)", "torch.randn(3, 4, 5)")
    fails = faulty("upsample_nearest1d", lambda args, kwargs: 2.0 in (*args[2:], *kwargs.values()))
    exec(reduce(given, fails, recorder).source, names := {})
    (x,) = names["get_inputs"]()
    assert x.numel() < 60 and names["Model"]()(x).size(-1) == 2 * x.size(-1)
