"""The first wrong layer is told from those that only inherit its error."""

import pytest
import torch

import torchtrip


class Norm(torch.nn.Module):
    def __init__(self, is_faulty):
        super().__init__()
        self.is_faulty = is_faulty

    def forward(self, x):
        is_converting = torch.jit.is_tracing() or torch.compiler.is_compiling()
        return (
            x
            * (x.pow(2).mean(-1, keepdim=True) + (1e-2 if self.is_faulty and is_converting else 1e-6)).rsqrt()
        )


class Block(torch.nn.Module):
    def __init__(self, is_faulty):
        super().__init__()
        self.norm, self.linear = Norm(is_faulty), torch.nn.Linear(16, 16)

    def forward(self, x):
        return x + self.linear(self.norm(x)).tanh()


def checked(faulty, path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(Block(depth in faulty) for depth in range(3)))
    with torch.no_grad():
        (result,) = torchtrip.check(model, torch.randn(4, 16), paths=path, vary=False)
    if result.verdict == "unavailable":
        pytest.skip(result.detail)
    return result


def wrong_layers(result):
    return [layer.module for layer in result.layers if layer.standing == "wrong"]


SLOW = ("export+onnx", "export+executorch", "compile:backend=aot_eager", "onnx-legacy")


@pytest.mark.parametrize(
    "path", ["trace", "export", *(pytest.param(p, marks=pytest.mark.slow) for p in SLOW)]
)
def test_the_faulty_layer_is_named_and_the_later_ones_inherit(path):
    result = checked({1}, path)
    assert (result.mismatch.module, wrong_layers(result)) == ("1.norm", ["1.norm"]), result.notes
    standings = {layer.module: layer.standing for layer in result.layers}
    assert (standings["0"], standings["2"]) == ("agrees", "inherits")
    line = Norm.forward.__code__.co_firstlineno
    assert next(x.source for x in result.layers if x.module == "1.norm") == f"{__file__}:{line}"


def test_a_second_fault_is_not_taken_for_inherited():
    assert wrong_layers(checked({0, 2}, "export")) == ["0.norm", "2.norm"]


def test_a_correct_model_has_no_layers():
    result = checked((), "export")
    assert (result.verdict, result.layers) == ("pass", ())
