from torchtrip.harness.identity.signature import normalize, operators_named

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


def test_one_bugs_messages_agree_and_no_two_bugs_do():
    normalized = [{normalize(message) for message in bug} for bug in BUGS]
    assert [forms for forms in normalized if len(forms) > 1] == []
    assert len(set.union(*normalized)) == len(BUGS)


def test_operators_are_read_from_a_message():
    assert operators_named("no op for aten::add_ or <OpOverload(op='aten.mul.Tensor')>") == ["add", "mul"]
