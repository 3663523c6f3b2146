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
