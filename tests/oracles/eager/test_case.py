import pytest
import torch

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.types.verdicts import Verdict

MODEL = "import torch\ndef get_model():\n    return torch.nn.Linear(2, 2)\n"


@pytest.mark.parametrize("inputs", ["[torch.randn(3, 2)]", "(torch.randn(3, 2),)", "torch.randn(3, 2)"])
def test_models_and_calls_are_new_objects_with_the_same_contents(inputs):
    with load_case(f"{MODEL}def get_inputs():\n    return {inputs}\n") as case:
        first, second = ((case.model().weight, *case.calls()[0].args) for _ in range(2))
    assert len(first) == 2
    assert all(a is not b and torch.equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def (", "syntax error on line 1"),
        ("raise SystemExit(3)", "importing the file raised SystemExit"),
        ("", "neither a class Model nor"),
        (MODEL, "neither get_inputs"),
        (MODEL + "def get_calls(): return []", "returned no call"),
        (MODEL + "def get_calls(): return [torch.ones(2)]", "(args, kwargs) pairs"),
        (MODEL + "def get_inputs(): return [torch.ones(3)]", "eager raised RuntimeError"),
    ],
)
def test_an_unusable_file_is_invalid_and_says_why(text, cause, judge):
    result = judge(text, "export")
    assert result.verdict is Verdict.INVALID
    assert cause in result.detail


def test_a_class_of_an_earlier_case_is_not_reused(source, judge):
    for factor in (2, 3):
        top = f"class Scale:\n    def __init__(self, x: torch.Tensor):\n        self.y = x * {factor}"
        assert judge(source("return Scale(x).y", top=top), "script").verdict is Verdict.PASS


def test_an_input_of_a_subclass_is_copied(source):
    top = """
    class Marked(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
    """
    with load_case(source("return x", "torch.ones(2).as_subclass(Marked)", top=top)) as case:
        case.calls()[0].args[0].zero_()
        (again,) = case.calls()[0].args
        assert (type(again).__name__, again.tolist()) == ("Marked", [1, 1])
