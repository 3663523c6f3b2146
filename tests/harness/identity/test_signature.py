import dataclasses

import pytest

from torchtrip.harness.identity.signature import Symptom, normalize, operators_named
from torchtrip.harness.triage.likeness import same_bug
from torchtrip.oracles.types.verdicts import Kind, Rank

ASSERT = (
    "RuntimeError: 0 INTERNAL ASSERT FAILED at {}, please report a bug to PyTorch. We don't have an op for {}"
)
# Each group is one bug's message, as other cases, machines and releases gave it.
BUGS = [
    [
        ASSERT.format(
            '"/pytorch/torch/csrc/jit/ir/alias_analysis.cpp":624', "aten::add.  Argument types: bool"
        ),
        ASSERT.format('"../torch/csrc/jit/ir/alias_analysis.cpp":615', "aten::mul_.  Argument types: int"),
    ],
    [
        'RuntimeError: ill formed octal specifier: File "code/__torch__/torchtrip_case_42.py", line 11',
        'RuntimeError: ill formed octal specifier: File "code/__torch__/c/___torch_mangle_957.py", line 6',
    ],
    [
        "RuntimeError: expected ident but found 'NoneType' here: Serialized   File \"code/a.py\", line 13",
        "RuntimeError: expected ident but found 'del' here: Serialized   File \"code/b.py\", line 2",
    ],
    [
        "RuntimeError: Value out of range (expected to be in range of [0, -1], but got 0)",
        "RuntimeError: Value out of range (expected to be in range of [-2, 1], but got -3)",
    ],
    [
        "RuntimeError: Shapes must be equal rank, but are f32[1] and f32[1,1]",
        "RuntimeError: Shapes must be equal rank, but are bf16[] and s64[4,2,3]{2,1,0}",
    ],
    [
        "RuntimeError: Couldn't find method: 'forward' on class: '__torch__.c7.Branch (unit at: 0x55d0c8a1)'",
        "RuntimeError: Couldn't find method: 'step' on class: '__torch__.c9.Größe (unit at: 0x7f0011aa)'",
    ],
    [
        "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xe9 in position 34: invalid continuation byte",
        "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xc3 in position 7: invalid continuation byte",
    ],
    [
        "RuntimeError: Expected 'l_x_' of size (2, 3) and torch.float32 for arg0_1 in /tmp/a/b/model.onnx",
        "RuntimeError: Expected 'l_y_' of size (5,) and torch.int64 for add_12 in /var/tmp/zz/model.onnx",
    ],
    [
        "Fail: Node Op (ReduceMax) [ShapeInferenceError] axis must be in [-rank, rank-1]. Input rank was 0",
        "Fail: Node Op (ReduceL2) [ShapeInferenceError] axis must be in [-rank, rank-1]. Input rank was 0",
    ],
    [
        "RuntimeError: prod(): functions with out=... arguments don't support automatic differentiation",
        "RuntimeError: amax(): functions with out=... arguments don't support automatic differentiation",
    ],
    ["RuntimeError: Cannot input a tensor that requires grad as a scalar argument"],
    ["RuntimeError: XNNPACK Linear not usable! Reason: The provided input tensor is either invalid"],
    ["RuntimeError: XNNPACK Linear not available! Reason: The provided parameters are invalid"],
    ['RuntimeError: isList() INTERNAL ASSERT FAILED at "/pytorch/aten/ivalue_inl.h":2101'],
    ['RuntimeError: isIntList() INTERNAL ASSERT FAILED at "/pytorch/aten/ivalue_inl.h":1987'],
]

PRED = "RuntimeError: Expected element type in shape to be arithmetic type for operation {}; got {}."


def test_one_bugs_messages_agree_and_no_two_bugs_do():
    normalized = [{normalize(message) for message in bug} for bug in BUGS]
    assert [forms for forms in normalized if len(forms) > 1] == []
    assert len(set.union(*normalized)) == len(BUGS)


@pytest.mark.parametrize("message", [bug[0] for bug in BUGS] + ["", "KeyError: 'a | b'"])
def test_a_signature_gives_its_symptom_back(message):
    symptom = Symptom("export+save", Kind.EXCEPTION, normalize(message))
    assert Symptom.parse(symptom.signature(("abs", "data:bool")) + " | on torch 2.9.0") == symptom


def test_a_message_that_says_little_is_keyed_by_the_cause_too():
    symptom = Symptom("export", Kind.EXCEPTION, normalize("KeyError: torch.uint32"))
    assert symptom.signature(("data:uint32",)) == "export | exception | KeyError: TYPE | needs data:uint32"


def test_operators_are_read_from_a_message():
    assert operators_named("no op for aten::add_ or <OpOverload(op='aten.mul.Tensor')>") == ["add", "mul"]


@pytest.mark.parametrize(
    ("signature", "cause", "same"),
    [
        (
            "script | exception | RuntimeError: a tensor that requires grad",
            ("conv2d", "floor_divide", "py:scalar-left"),
            True,
        ),
        ("script | exception | RuntimeError: some quite unrelated failure", ("floor_divide",), False),
        ("script | value | needs floor_divide, py:scalar-left", ("floor_divide", "py:scalar-left"), False),
        (
            "freeze | exception | RuntimeError: a tensor that requires grad",
            ("floor_divide", "py:scalar-left"),
            False,
        ),
    ],
)
def test_errors_that_need_one_rare_construct_are_one_bug(entry, signature, cause, same):
    message = "script | exception | RuntimeError: a tensor of dimension other than N"
    known = entry("known", message, kind=Kind.EXCEPTION, causes=(("floor_divide", "py:scalar-left"),))
    seen = entry("seen", signature, kind=Symptom.parse(signature).kind, causes=(cause,))
    assert (same_bug(seen, [known]) is known) is same


@pytest.mark.parametrize(
    ("cause", "same"),
    [
        (("data:nan", "linear"), True),
        (("add", "data:inf", "linear"), True),
        (("conv2d", "data:nan"), True),
        (("data:float64", "data:inf", "linear"), True),
        (("data:strided", "linear"), False),
        (("linear", "py:in-place"), False),
        (("data:inf", "matmul"), False),
    ],
)
def test_one_operator_on_other_data_is_one_bug(entry, cause, same):
    known = entry("known", "mobile | value | needs data:inf, linear", causes=(("data:inf", "linear"),))
    seen = entry("seen", f"mobile | value | needs {', '.join(cause)}", causes=(cause,))
    assert (same_bug(seen, [known]) is known) is same


def test_one_wrong_promotion_in_many_operators_is_one_bug(entry):
    def wrong(operator, actual):
        values = {"expected": "float32[2] [0, 1]", "actual": f"{actual}[2] [0, 1]"}
        return entry(
            operator, f"save | dtype | needs {operator}", kind=Kind.DTYPE, causes=((operator,),), **values
        )

    known = wrong("div", "float64")
    assert same_bug(wrong("floor_divide", "float64"), [known]) is known
    assert same_bug(wrong("clamp", "int64"), [known]) is None


def test_equal_nodes_merged_by_the_executor_are_one_bug_traced_or_scripted(entry):
    def aliased(stage, operator, other):
        values = {"expected": f"does not share memory with {other}", "actual": f"shares memory with {other}"}
        signature = f"{stage} | aliasing | needs {operator}"
        return entry(operator, signature, path=stage, kind=Kind.ALIASING, causes=((operator,),), **values)

    known = aliased("script", "zeros", "output[0]")
    assert same_bug(aliased("trace", "full", "output[2]"), [known]) is known
    assert same_bug(aliased("script", "add", "input 0"), [known]) is None
    assert same_bug(aliased("compile", "full", "output[2]"), [known]) is None


def test_an_error_downstream_of_a_known_wrong_result_is_that_bug(entry):
    known = entry(causes=(("pow", "py:scalar-arithmetic"),))
    message = "script | exception | RuntimeError: result type cannot be cast"
    for cause, match in ((("clamp", "pow", "py:scalar-arithmetic"), known), (("clamp", "pow"), None)):
        assert same_bug(entry("seen", message, kind=Kind.EXCEPTION, causes=(cause,)), [known]) is match


@pytest.mark.parametrize(
    ("known", "seen", "same"),
    [
        ("value: data:requires-grad elu", "value: data:requires-grad selu", True),
        ("value: data:requires-grad elu", "value: data:requires-grad gelu", False),
        ("value: argmin data:nan", "value: argmax data:inf", True),
        ("value: conv1d py:in-place py:view", "value: lstm_cell py:in-place setitem", True),
        ("value: conv1d py:in-place py:view", "value: conv1d data:strided", False),
        ("value: bitwise_or py:in-place", "mutation: bitwise_xor py:in-place", True),
        ("value: bitwise_or py:in-place", "value: py:in-place remainder", False),
        ("value: conv1d getitem py:in-place", "value: conv_transpose2d py:in-place py:view", True),
        ("value: clamp data:nan", "state: data:nan minimum py:buffer", True),
        ("value: clamp data:int64", "value: data:int64 minimum", False),
        ("value: batch_norm data:float64", "value: data:float64 layer_norm", True),
        ("value: batch_norm data:training", "value: data:training layer_norm", False),
        ("value: dropout py:in-place", "aliasing: dropout linear", True),
        ("value: py:for py:in-place", "aliasing: dropout linear", False),
        ("value: py:scalar-left sub", "exception: floor_divide py:scalar-left", False),
        ("value: py:large-float sub", "exception: pad py:large-float", True),
        ("dtype: data:int64 py:large-float", "value: data:int32 lt py:large-float", True),
        ("dtype: lt py:bool-scalar", "value: data:int32 lt py:bool-scalar", False),
        ("gradient: data:complex64 mul", "gradient: data:complex64 rsqrt", True),
        ("value: data:complex64 mul", "value: data:complex64 rsqrt", False),
        ("value: avg_pool2d conv2d option:dilation", "value: avg_pool2d conv2d option:stride", True),
        ("value: avg_pool2d conv2d option:dilation", "value: avg_pool2d conv2d py:parameter", True),
        ("value: avg_pool2d mul option:out", "value: avg_pool2d mul py:parameter", False),
        ("value: interpolate option:antialias", "value: interpolate option:mode", False),
        ("value: bitwise_or py:in-place", "mutation: pow py:in-place", True),
        ("value: data:bool data:inf mul", "value: data:bool mul py:nan-scalar", True),
        ("exception: data:int64 logsumexp", "exception: data:bool logsumexp", True),
        ("mutation: bitwise_or py:in-place", "aliasing: pow py:in-place to", True),
        (
            "exception: add py:bool-scalar py:scalar-left",
            "exception: mul py:bool-scalar py:scalar-left",
            True,
        ),
        ("shape: avg_pool2d", "shape: lp_pool1d", True),
        ("value: clamp data:nan", "value: data:nan linalg_vector_norm py:inf-scalar", True),
        ("value: clamp data:int64", "value: data:int64 linalg_vector_norm", False),
        ("value: dropout option:training py:in-place", "value: alpha_dropout neg py:in-place", True),
        ("value: batch_norm option:training py:in-place", "value: batch_norm neg py:in-place", False),
        ("dtype: adaptive_max_pool1d to", "exception: max_pool3d to", True),
        ("value: conv2d linear", "value: conv_transpose2d linear", True),
        ("value: conv2d relu", "value: conv_transpose2d relu", False),
        ("value: data:nan topk", "value: data:nan sort", True),
        ("value: data:int64 topk", "value: data:int64 sort", False),
        (
            "value: bitwise_left_shift py:scalar-arithmetic",
            "value: bitwise_right_shift py:scalar-arithmetic",
            True,
        ),
        ("value: bitwise_left_shift data:int64", "value: bitwise_right_shift data:int64", False),
        ("value: addmm py:buffer size", "exception: addmm py:parameter view", True),
        ("value: addmm py:buffer size", "shape: addmm ones py:parameter size", True),
        ("value: add size", "exception: add view", False),
        ("dtype: data:0-d sign", "dtype: atan2 data:0-d data:float64", True),
        ("dtype: data:0-d sign", "value: atan2 data:0-d data:float64", False),
        ("shape: diagonal", "value: diagonal_copy", True),
        ("shape: max_pool1d", "value: data:nan max_pool1d", False),
    ],
)
def test_operators_that_share_their_code_share_a_bug(entry, known, seen, same):
    def wrong(text):
        kind, _, needs = text.partition(": ")
        return entry(kind, f"xla | {kind} | needs {needs}", kind=Kind(kind), causes=(tuple(needs.split()),))

    assert bool(same_bug(wrong(seen), [wrong(known)])) is same


def test_a_failed_check_is_told_by_its_condition_and_not_by_its_numbers(entry):
    def crash(operator, check):
        signature = f"xla | crash | Check failed: _ == _ (N vs. N) | needs {operator}"
        detail = f"call 0 killed the process with SIGABRT: Check failed: {check}"
        return entry(operator, signature, kind=Kind.CRASH, causes=((operator,),), detail=detail)

    known = crash("istft", "p1.size() == p2.size() (4 vs. 3)")
    assert same_bug(crash("transpose", "p1.size() == p2.size() (2 vs. 1)"), [known]) is known
    assert same_bug(crash("transpose", "a.rank() == b.rank() (4 vs. 3)"), [known]) is None


@pytest.mark.parametrize(("stage", "same"), [("trace", True), ("export", False)])
def test_what_the_tracer_does_to_sizes_is_one_bug(entry, stage, same):
    def error(words, cause):
        signature = f"{stage} | exception | RuntimeError: {words}"
        return entry(cause[0], signature, path=stage, kind=Kind.EXCEPTION, causes=(cause,))

    known = error("the source has another dtype", ("scatter", "size"))
    assert bool(same_bug(error("these two do not match", ("numel", "setitem")), [known])) is same


def test_float64_results_with_the_precision_of_float32_are_one_bug(entry):
    def wrong(operator, got):
        detail = f"call 0, output: 2 of 2 elements differ; at [0] expected 0.49324091670726006, got {got}"
        texts = {"detail": detail, "expected": "float64[2] [0.4932409, 1]"}
        return entry(
            operator, f"xla | value | needs {operator}", kind=Kind.VALUE, causes=((operator,),), **texts
        )

    known = wrong("gelu", "0.4932409143075613")
    assert same_bug(wrong("log2", "0.493240921"), [known]) is known
    assert same_bug(wrong("erf", "0.4935"), [known]) is None
    denormal = {
        "detail": "at [0, 0] expected 1e-40, got 9.999946e-41",
        "expected": "complex128[1] [1e-40+0j]",
    }
    assert same_bug(dataclasses.replace(wrong("fill", ""), **denormal), [known]) is known
    for expected, match in (("1e+300", known), ("1e+30", None)):
        overflowed = dataclasses.replace(wrong("threshold", ""), detail=f"expected {expected}, got inf")
        assert same_bug(overflowed, [known]) is match


@pytest.mark.parametrize(
    ("kind", "texts", "needs", "same"),
    [
        (Kind.VALUE, {"expected": "complex128[1] [1j]"}, (), True),
        (Kind.VALUE, {"expected": "complex64[1] [1j]"}, (), False),
        (Kind.EXCEPTION, {"detail": "backward raised"}, ("data:bfloat16",), True),
        (Kind.EXCEPTION, {"detail": "backward raised"}, ("data:empty",), False),
        (Kind.EXCEPTION, {"detail": "backward raised expected scalar type Float"}, (), True),
        (Kind.EXCEPTION, {"detail": "it must be floating, but got S64"}, (), True),
        (Kind.EXCEPTION, {"detail": "it must be floating, but got C64"}, (), False),
        (Kind.EXCEPTION, {"detail": "call 0 raised"}, ("data:bfloat16",), False),
    ],
)
def test_a_type_that_a_stage_mishandles_everywhere_is_one_bug(entry, kind, texts, needs, same):
    def failure(name):
        words = f"RuntimeError: the {name} kernel says no" if kind is Kind.EXCEPTION else f"needs {name}"
        fields = {"kind": kind, "rank": Rank.EXCEPTION, "causes": ((*needs, name),), **texts}
        return entry(name, f"script | {kind} | {words}", **fields)

    assert bool(same_bug(failure("matmul"), [failure("rfft")])) is same


@pytest.mark.parametrize(
    ("cause", "same"),
    [
        (("data:bool", "exp", "polar"), True),
        (("asin", "data:bool", "py:parameter"), True),
        (("exp", "polar"), False),
    ],
)
def test_an_error_after_a_known_wrong_dtype_is_that_bug(entry, cause, same):
    fields = {"kind": Kind.DTYPE, "rank": Rank.WRONG_RESULT, "causes": (("asin", "data:bool"),)}
    known = entry("known", "xla | dtype | needs asin, data:bool", **fields)
    seen = entry(
        "seen", "xla | exception | RuntimeError: both must be floats", kind=Kind.EXCEPTION, causes=(cause,)
    )
    assert bool(same_bug(seen, [known])) is same


@pytest.mark.parametrize(
    ("stage", "kind", "needs", "same"),
    [
        ("freeze", "dtype", "data:0-d", True),
        ("freeze", "dtype", "data:bool", False),
        ("export", "dtype", "data:0-d", False),
    ],
)
def test_what_freezing_does_to_scalar_constants_is_one_bug(entry, stage, kind, needs, same):
    def wrong(operator):
        signature = f"{stage} | {kind} | needs {operator}"
        return entry(operator, signature, path=stage, kind=Kind(kind), causes=((needs, operator),))

    assert bool(same_bug(wrong("add"), [wrong("mul")])) is same


@pytest.mark.parametrize(
    ("known", "seen", "same"),
    [
        ("KeyError: torch.uint32", "KeyError: torch.uint64", True),
        ("KeyError: torch.uint32", "KeyError: 'weight'", False),
        (PRED.format("remainder", "PRED"), PRED.format("power", "PRED"), True),
        (PRED.format("remainder", "PRED"), PRED.format("power", "TUPLE"), False),
        (PRED.format("remainder", "PRED"), "RuntimeError: Operands must be floating, but got PRED", True),
        (PRED.format("remainder", "PRED"), "RuntimeError: Operands must be alike, but got PRED", False),
    ],
)
def test_errors_that_differ_only_in_what_they_were_handed_are_one_bug(entry, known, seen, same):
    def error(message, operator):
        fields = {"kind": Kind.EXCEPTION, "rank": Rank.EXCEPTION, "detail": f"call 0 raised {message}"}
        signature = f"xla | exception | {normalize(message)} | needs {operator}"
        return entry(operator, signature, causes=((operator,),), **fields)

    assert bool(same_bug(error(seen, "a"), [error(known, "b")])) is same


@pytest.mark.parametrize(
    ("message", "cause", "same"),
    [
        ("bad memory access", ("py:in-place", "transformer_encoder_layer"), True),
        ("bad memory access", ("add", "conv2d", "zeros"), False),
        ("SIGFPE", ("multihead_attention", "roll"), False),
    ],
)
def test_bad_accesses_through_one_operator_are_one_bug(entry, message, cause, same):
    def crash(needs):
        signature = f"mobile | crash | {message} | needs {', '.join(needs)}"
        return entry(needs[0], signature, kind=Kind.CRASH, causes=(needs,))

    assert bool(same_bug(crash(cause), [crash(("add", "multihead_attention", "zeros"))])) is same


def test_an_entry_explains_errors_of_a_stage_that_was_folded_into_it(entry):
    known = entry("known", "decompose | shape | needs lstm", kind=Kind.SHAPE, causes=(("lstm",),))
    message = "export | exception | RuntimeError: the sizes must match"
    seen = entry("seen", message, path="export", kind=Kind.EXCEPTION, causes=(("cat", "lstm"),))
    assert same_bug(seen, [known]) is None
    assert same_bug(seen, [dataclasses.replace(known, aliases=("export | exception | other words",))])


def test_an_error_may_follow_from_any_cause_of_a_wrong_result(entry):
    known = entry(causes=(("data:0-d", "py:in-place", "tensor"), ("py:in-place", "tensor")))
    message = "script | exception | RuntimeError: this value is not supported"
    seen = entry("seen", message, kind=Kind.EXCEPTION, causes=(("py:in-place", "setitem", "tensor"),))
    assert same_bug(seen, [known]) is known


@pytest.mark.parametrize(
    ("step", "known", "seen", "same"),
    [
        ("export", "data:int64 erfc var", "cat data:int64 erfc", True),
        ("call 0", "data:int64 erfc var", "cat data:int64 erfc", False),
        ("export", "data:int64 erfc var", "data:int64 erfc option:out", False),
        ("export", "data:int64 erfc var", "data:empty flip var", False),
        ("export", "erfc var", "flip var", False),
        ("export", "data:dynamic-dims data:int64 div mean", "data:dynamic-dims data:int64 div expm1", True),
        ("export", "data:dynamic-dims divmod size", "data:dynamic-dims geqrf size", False),
    ],
)
def test_exports_that_end_after_one_operator_are_one_bug(entry, step, known, seen, same):
    def error(words, needs):
        fields = {"kind": Kind.EXCEPTION, "rank": Rank.REFUSAL, "detail": f"{step} raised {words}"}
        return entry(
            words, f"export | exception | {words}", path="export", causes=(tuple(needs.split()),), **fields
        )

    assert bool(same_bug(error("the sizes do not match", seen), [error("it must be a float", known)])) is same


@pytest.mark.parametrize(("needs", "same"), [(("data:0-d", "py:scalar-left"), True), (("data:0-d",), False)])
def test_a_tensor_that_a_script_takes_for_a_number_is_one_bug(entry, needs, same):
    def wrong(operator):
        return entry(operator, f"script | value | needs {operator}", causes=((*needs, operator),))

    assert bool(same_bug(wrong("add"), [wrong("floor_divide")])) is same


@pytest.mark.parametrize(
    ("known", "seen", "same"),
    [
        ("add data:bool sub", "abs data:bool mul", True),
        ("add data:bool sub", "abs data:bool neg", False),
        ("add data:bool sub", "data:bool mul", False),
        ("data:empty data:requires-grad var", "data:empty data:requires-grad exp var", True),
        ("data:empty var", "data:empty exp var", False),
    ],
)
def test_a_dropped_promotion_or_one_operators_corner_is_one_bug_in_any_words(entry, known, seen, same):
    def error(words, cause):
        fields = {"kind": Kind.EXCEPTION, "rank": Rank.EXCEPTION, "causes": (tuple(cause.split()),)}
        signature, detail = f"trace | exception | RuntimeError: {words}", f"call 0 raised {words}"
        return entry(words, signature, path="trace", detail=detail, **fields)

    first = error("a bool tensor is not supported", known)
    assert bool(same_bug(error("this is not implemented for 'Bool'", seen), [first])) is same


def test_an_error_beside_a_dropped_promotion_is_that_bug_only_if_it_objects_to_a_bool(entry):
    def error(words, cause):
        fields = {"kind": Kind.EXCEPTION, "rank": Rank.EXCEPTION, "causes": (("data:bool", *cause),)}
        return entry(words, f"script | exception | {words}", detail=f"call 0 raised {words}", **fields)

    known = error("a bool tensor is not supported", ("add", "sub"))
    assert same_bug(error("the index is out of range", ("index_put", "mul")), [known]) is None


def test_a_wrong_value_is_known_by_the_alias_of_a_wrong_dtype(entry):
    fields = {
        "kind": Kind.DTYPE,
        "causes": (("div", "pow"),),
        "aliases": ("script | value | needs div, pow",),
    }
    known = entry("known", "script | dtype | needs div, pow", **fields)
    seen = entry("seen", "script | value | needs div, neg, pow", causes=(("div", "neg", "pow"),))
    assert same_bug(seen, [known]) is known


@pytest.mark.parametrize(
    ("known", "seen", "same"),
    [
        (("linear svd", "fft svd"), "cumsum svd", True),
        (("linear svd", "fft svd"), "cumsum linear", False),
        (("linear svd", "fft svd"), "data:nan svd", False),
        (("linear svd",), "cumsum linear", False),
        (("linear svd", "fft svd"), "cumsum sort svd", False),
        (("data:int8 sort svd", "data:int32 sort svd"), "cumsum svd", False),
        (("abs adaptive_max_pool2d", "_to_copy max_pool3d_with_indices"), "cumsum max_pool2d", True),
    ],
)
def test_a_wrong_inner_shape_is_known_by_the_operator_that_its_causes_share(entry, known, seen, same):
    causes = tuple(tuple(cause.split()) for cause in known)
    shape = entry("known", "xla | shape | needs linear, svd", kind=Kind.SHAPE, causes=causes)
    value = entry("seen", f"xla | value | needs {seen}", causes=(tuple(seen.split()),))
    assert bool(same_bug(value, [shape])) is same
    crash = dataclasses.replace(value, kind=Kind.CRASH, signature=f"xla | crash | SIGFPE | needs {seen}")
    assert same_bug(crash, [shape]) is None


@pytest.mark.parametrize(("torch", "same"), [("2.9.0", True), ("2.3.0", False)])
def test_a_bug_that_came_after_its_twins_fix_is_known_on_the_releases_that_have_it(entry, torch, same):
    def wrong(cause, suffix, release):
        signature = f"script | value | needs {', '.join(cause)}{suffix}"
        return entry(release, signature, causes=(cause,), fails_on=({"torch": release},))

    known = wrong(("pow",), " | on torch 2.9.0", "2.9.0")
    assert bool(same_bug(wrong(("neg", "pow"), "", torch), [known])) is same


@pytest.mark.parametrize(
    ("needs", "got", "same"),
    [("data:bool div zeros", "0", True), ("data:bool div zeros", "inf", False), ("div zeros", "0", False)],
)
def test_a_mask_that_xla_does_not_multiply_by_is_one_bug(entry, needs, got, same):
    def wrong(cause, detail):
        return entry(cause, f"xla | value | needs {cause}", causes=(tuple(cause.split()),), detail=detail)

    known = wrong("data:bool data:inf mul", "output: expected float32[1] [nan], got float32[1] [0]")
    assert bool(same_bug(wrong(needs, f"at [0, 1] expected nan, got {got}"), [known])) is same


@pytest.mark.parametrize(("stage", "same"), [("export", True), ("decompose", False)])
def test_an_error_that_both_exports_give_is_one_bug(entry, stage, same):
    def error(path):
        signature = f"{path} | exception | ValueError: Cannot view a tensor with shape"
        return entry(path, signature, path=path, kind=Kind.EXCEPTION, rank=Rank.REFUSAL)

    assert bool(same_bug(error(stage), [error("export-strict")])) is same


def test_a_wrong_result_of_each_export_is_a_bug_of_its_own(entry):
    strict, plain = (
        entry(path, f"{path} | state | needs py:buffer-rebind", path=path, causes=(("py:buffer-rebind",),))
        for path in ("export-strict", "export")
    )
    assert same_bug(plain, [strict]) is None
