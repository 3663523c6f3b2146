import dataclasses

import pytest

from torchtrip.harness.triage.titles import title
from torchtrip.oracles.types.mismatch import Elements, Error, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind


def wrong(actual, expected, where=("output",), call=0):
    elements = Elements(1, 4, (0,), expected, actual, 1.0, 1.0)
    return Mismatch(Kind.VALUE, "", Phase.CALL, call, where, elements=elements)


SHAPES = {"expected": Value("tensor", (), "float32", (2, 3)), "actual": Value("tensor", (), "float32", (3,))}


@pytest.mark.parametrize(
    ("path", "culprit", "mismatch", "cause", "text"),
    [
        (
            "compile:dynamic=true",
            ("compile", "inductor", "lowering", "amin"),
            wrong("0", "255"),
            ("amin", "data:uint8"),
            "Inductor (dynamic=true): amin of uint8 returns 0 instead of 255",
        ),
        (
            "compile:backend=eager",
            ("compile", "dynamo"),
            wrong("1.000123456", "1.000345678", ("buffer", "count"), call=1),
            ("py:graph-break",),
            "Dynamo: a model with a graph break leaves 1.0001 instead of 1.0003 in a buffer on a later call",
        ),
        (
            "export+onnx",
            ("onnx", "onnxruntime kernel"),
            Mismatch(Kind.SHAPE, "", Phase.CALL, 0, ("output",), **SHAPES),
            ("sum", "data:empty", "option:keepdim"),
            "ONNX Runtime: sum of an empty tensor with `keepdim` returns shape [3] instead of [2, 3]",
        ),
        (
            "export+mine",
            ("mine",),
            Mismatch(Kind.EXCEPTION, "", Phase.LOAD, error=Error("KeyError", "'weight'")),
            ("linear",),
            "mine: linear does not load: KeyError: 'weight'",
        ),
    ],
)
def test_a_title_says_what_is_wrong(path, culprit, mismatch, cause, text):
    assert title(path, culprit, mismatch, cause) == text


def case(*body, before=""):
    lines = "\n".join(f"        {line}" for line in body)
    return f"import torch\n{before}\nclass Model(torch.nn.Module):\n    def forward(self, x, y):\n{lines}\n"


@pytest.mark.parametrize(
    ("source", "cause", "subject"),
    [
        (
            case("x.expand(2, -1).fill_(1)", "return x"),
            ("expand", "py:in-place"),
            "`x.expand(2, -1).fill_(1)`",
        ),
        (case("return -3 // x"), ("data:int64", "floor_divide", "py:scalar-left"), "`-3 // x` of int64"),
        (case("return torch.nn.functional.glu(x)"), ("glu",), "glu"),
        (
            case("return x.scatter_reduce(0, y, x, 'mean')"),
            ("scatter_reduce",),
            "`x.scatter_reduce(0, y, x, 'mean')`",
        ),
        (
            case("a = x.t()", "a.add_(y)", "return x"),
            ("py:in-place", "transpose"),
            "`a = x.t(); a.add_(y)`",
        ),
        (
            case(
                "return torch.cond(y, f, f, (x,))", before="def f(x):\n    return x.lerp(x, torch.tensor(1))"
            ),
            ("cond", "lerp", "tensor"),
            "torch.cond with a tensor made in forward",
        ),
        (
            case("a = reversed([x])", "if y:", "    return x", "return sum(b for b in a)"),
            ("py:generator", "py:reversed", "sum"),
            "a model with `reversed`",
        ),
        (case("if x:", "    return x", "return y"), ("add", "cond", "roll"), "torch.cond + roll"),
        (case("return x.sum(dtype=torch.int8)"), ("data:int8", "sum"), "`x.sum(dtype=torch.int8)`"),
        (case("return x.copysign(y)"), ("copysign", "py:negative-zero"), "`x.copysign(y)` with -0.0"),
        (case("if x:", "    y.rotate()", "return y[0]"), ("py:deque", "rotate"), "`.rotate()` with a deque"),
        (
            case("with torch.no_grad():", "    x.add_(y)", "return x"),
            ("py:in-place", "py:no-grad"),
            "`with torch.no_grad(): x.add_(y)`",
        ),
        (
            case("def f(t):", "    return t.clone()", "return torch.func.vmap(f)(x)"),
            ("clone", "py:func-vmap"),
            "a model with torch.func.vmap",
        ),
        (case("a = x.sum()", "return a.add_(1)"), ("py:in-place", "sum"), "`a = x.sum(); return a.add_(1)`"),
    ],
)
def test_the_subject_is_an_operator_or_the_statement_and_has_no_bystander(source, cause, subject):
    text = title("export", ("export",), wrong("0", "1"), cause, source)
    assert text == f"torch.export: {subject} returns 0 instead of 1"


@pytest.mark.parametrize(
    ("block", "told"), [("py:try", "the error of sum"), ("py:finally", "IndexError: Dimension out of range")]
)
def test_an_error_that_passes_its_handler_is_called_so(block, told):
    mismatch = Mismatch(Kind.EXCEPTION, "", Phase.CALL, error=Error("IndexError", "Dimension out of range"))
    source = case("try:", "    x = x.sum(7)", "except IndexError:", "    pass", "return x")
    text = title("compile", ("compile", "dynamo"), mismatch, (block, "sum"), source)
    assert text == f"Dynamo: `except IndexError` does not catch {told}"


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('no rule: from user code: File "<case>", line 7', "no rule"),
        (
            "This is an invalid model. Type Error: Type 'tensor(bfloat16)' is invalid.",
            "Type Error: Type 'tensor(bfloat16)' is invalid",
        ),
        ("/src/dropout_op.h:42 float Ratio() r < 1.0f was false. ratio must be small", "ratio must be small"),
        (
            f"{'the graph is not as it was ' * 3}before, but found {'%node ' * 20}",
            f"{'the graph is not as it was ' * 3}before",
        ),
        ("Expected channels last, but got", "Expected channels last"),
        ("Non-zero status code returned while running Pad node. Pad: invalid mode", "Pad: invalid mode"),
    ],
)
def test_an_error_is_told_without_its_preamble_and_its_place(line, told):
    mismatch = Mismatch(Kind.EXCEPTION, "", Phase.CALL, error=Error("Fail", line))
    assert title("export", ("export",), mismatch, ("pad",)) == f"torch.export: pad raises Fail: {told}"


@pytest.mark.parametrize(
    ("inputs", "given"),
    [
        ("torch.randn(1), torch.tensor([94.0])", "the input `[94.0]`"),
        ("torch.tensor([1.0]), torch.tensor([0.1])", "the inputs `[1.0]` and `[0.1]`"),
        ("torch.tensor([1]), torch.randint(-67108864, 67108864, (3,))", "large integers"),
        ("torch.randn(9), torch.randn(9)", "some values"),
    ],
)
def test_a_failure_that_needs_its_values_names_them(inputs, given):
    source = case("return torch.logaddexp(x, y)") + f"def get_inputs():\n    return [{inputs}]\n"
    text = title("export", ("export",), wrong("inf", "94"), ("logaddexp",), source, ("rare values",))
    assert text == f"torch.export: logaddexp returns inf instead of 94 for {given}"


@pytest.mark.parametrize(
    ("call", "inputs", "cause", "at_fault", "subject"),
    [
        (
            "F.max_pool2d(x, 2)",
            "torch.randn(2, 2, 2)",
            ("max_pool2d",),
            "aten.max_pool2d_with_indices.default",
            "`F.max_pool2d(x, 2)` of a 2x2x2 tensor",
        ),
        (
            "torch.stack([x, y])",
            "torch.tensor([1]), torch.randn(1)",
            ("data:int64", "stack"),
            "translation",
            "`torch.stack([x, y])` of int64 and float32",
        ),
        (
            "x ** 0.5",
            'torch.tensor([float("-inf")])',
            ("data:inf", "pow"),
            "aten.pow.Scalar",
            "`x ** 0.5` of -inf",
        ),
        (
            "F.cross_entropy(x, y)",
            "torch.randn(2), torch.randn(2)",
            ("cross_entropy",),
            "translation",
            "cross_entropy with probabilities as its target",
        ),
        (
            "torch.trace(x)",
            "torch.eye(2).half()",
            ("data:float16", "trace"),
            "aten.sum.dim_IntList",
            "trace of float16 (through aten.sum)",
        ),
    ],
)
def test_the_subject_has_what_the_code_does_not_show(call, inputs, cause, at_fault, subject):
    source = case(f"return {call}") + f"def get_inputs():\n    return [{inputs}]\n"
    text = title("export+onnx", ("onnx", at_fault), wrong("0", "1"), cause, source)
    assert text == f"ONNX export: {subject} returns 0 instead of 1"


@pytest.mark.parametrize(
    ("dtype", "error", "is_told"),
    [("float64", 3e-8, True), ("float64", 1e-3, False), ("float32", 3e-7, False)],
)
def test_float64_that_is_computed_in_float32_is_called_so(dtype, error, is_told):
    elements = Elements(1, 1, (), "1", repr(1 + error), error, error)
    mismatch = Mismatch(
        Kind.VALUE, "", Phase.CALL, 0, expected=Value("tensor", dtype=dtype), elements=elements
    )
    assert ("only the precision of float32" in title("export", ("export",), mismatch, ("sum",))) == is_told


@pytest.mark.parametrize(
    ("first", "later", "told"),
    [
        ("dict(b=2, a=1), 1", "{'a': 1, 'b': 2}, 1", " with the keys of `x` in another order"),
        ("1, torch.randn(4, 2)", "1, torch.randn(2, 2)", " with another shape of `y`"),
        ("torch.randn(2), 0.0", "torch.randn(2), -0.0", " with `-0.0` for `0.0`"),
        ("torch.randn(2), 1", "torch.randn(2), 1", ""),
        ("torch.randn(2), 1", "torch.randn(3), 2", ""),
    ],
)
def test_a_later_call_is_told_by_the_one_argument_that_changes(first, later, told):
    source = case("return x * y") + f"def get_calls():\n    return [(({first}), {{}}), (({later}), {{}})]\n"
    text = title("compile", ("compile",), wrong("0", "1", call=1), ("mul",), source)
    assert text.endswith(f"returns 0 instead of 1 on a later call{told}")


@pytest.mark.parametrize(
    ("inputs", "told"),
    [
        ("torch.randn(2), torch.tensor([1.0])", " of shapes [2] and [1]"),
        ("torch.randn(2), torch.randn(2)", ""),
        ("torch.randn(2), torch.randn(2, 2)", " of shapes [2] and [2, 2]"),
    ],
)
def test_operands_of_other_shapes_are_told(inputs, told):
    source = case("return x.add(y, alpha=2)") + f"def get_inputs():\n    return [{inputs}]\n"
    text = title("export", ("export",), wrong("0", "1"), ("add",), source)
    assert text == f"torch.export: `x.add(y, alpha=2)`{told} returns 0 instead of 1"


@pytest.mark.parametrize(("returned", "told"), [("x.var_mean()", " in output 1"), ("y, x.var()", "")])
def test_a_later_result_of_an_operator_is_named(returned, told):
    text = title("export", ("export",), wrong("0", "1", ("output", 1)), ("var",), case(f"return {returned}"))
    assert text.endswith(f"returns 0 instead of 1{told}")


@pytest.mark.parametrize(("actual", "is_told"), [("89191936", True), ("89191932", False)])
def test_an_integer_that_went_through_float32_is_called_so(actual, is_told):
    mismatch = dataclasses.replace(wrong(actual, "89191931"), expected=Value("tensor", dtype="int64"))
    assert ("only the precision of float32" in title("export", ("export",), mismatch, ("sum",))) == is_told


def test_an_error_with_no_message_is_told_by_its_place():
    error = Error("StopIteration", "", frame="torch.fx.interpreter:placeholder")
    text = title("export", ("export",), Mismatch(Kind.EXCEPTION, "", Phase.CALL, error=error), ("sum",))
    assert text.endswith("raises StopIteration in torch.fx.interpreter.placeholder")


def test_a_mask_that_is_written_out_is_quoted():
    inputs = "def get_inputs():\n    return [torch.randn(2), torch.tensor([True, False])]\n"
    source = case("return x.softmax(0) * y") + inputs
    assert title("export", ("export",), wrong("1", "0"), ("softmax",), source).endswith("`[True, False]`")


def test_a_file_that_breaks_the_specification_is_called_invalid():
    line = "Type Error: Type 'tensor(int64)' of input parameter of operator (Ceil) in node is invalid."
    mismatch = Mismatch(Kind.EXCEPTION, "", Phase.LOAD, error=Error("InvalidGraph", line))
    text = title("export+onnx", ("onnx",), mismatch, ("ceil", "data:int64"))
    assert text == "ONNX export: ceil of int64 gives an invalid graph, in which Ceil gets a tensor of int64"


def test_an_error_on_fake_tensors_is_told_without_the_node():
    text = "Dynamo failed to run FX node with fake tensors: call_function cond(*(x,), **{}): got KeyError(s0)"
    mismatch = Mismatch(Kind.EXCEPTION, "", Phase.CONVERT, error=Error("TorchRuntimeError", text[:40], text))
    assert title("export", ("export",), mismatch, ("roll",)).endswith(
        "roll raises on fake tensors: KeyError: s0"
    )


def test_a_call_that_is_right_at_first_is_called_so():
    mismatch = dataclasses.replace(wrong("2", "1"), right_runs=1)
    text = title("export", ("export",), mismatch, ("glu",))
    assert text == "torch.export: glu returns 2 instead of 1 when the call is repeated"


def test_a_call_of_a_member_that_a_title_cannot_spell_out_is_not_quoted():
    source = case("return self.read(x, 2)") + "    def __init__(self):\n        self.read, self.b = max, 1\n"
    text = title("export", ("export",), wrong("0", "1"), ("py:closure",), source)
    assert text == "torch.export: a model with a closure returns 0 instead of 1"


def test_the_reason_of_the_onnx_checker_is_kept():
    line = 'In Node, ("n", Concat, "", -1) : () , Error Node(n) with schema(::Concat:13) has input size 0'
    mismatch = Mismatch(Kind.EXCEPTION, "", Phase.LOAD, error=Error("InvalidGraph", line))
    text = title("export", ("export",), mismatch, ("split",))
    assert text == "torch.export: split gives an invalid Concat node: has input size 0"


@pytest.mark.parametrize(
    ("operator", "at_fault", "subject"),
    [
        ("normalize", "aten.linalg_vector_norm.default", "normalize (through aten.linalg_vector_norm)"),
        ("logsigmoid", "aten.log_sigmoid.default", "logsigmoid"),
    ],
)
def test_an_inner_operator_has_its_real_name_and_is_not_the_outer_one_again(operator, at_fault, subject):
    text = title("export+onnx", ("onnx", "translation", at_fault), wrong("0", "1"), (operator,))
    assert text == f"ONNX export: {subject} returns 0 instead of 1"
