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


def test_a_fault_after_a_modules_last_layer_is_that_modules():
    class Projects(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.out = torch.nn.Linear(16, 16)

        def forward(self, x):
            return self.out(x) * 1.01 if torch.jit.is_tracing() else self.out(x)

    model = torch.nn.Sequential(Block(is_faulty=False))
    model[0].linear = Projects()
    with torch.no_grad():
        (result,) = torchtrip.check(model, torch.randn(4, 16), paths="trace", vary=False)
    assert wrong_layers(result) == ["0.linear"]


def test_a_correct_model_has_no_layers():
    result = checked((), "export")
    assert (result.verdict, result.layers) == ("pass", ())


def test_a_model_with_no_submodules_has_no_table():
    with torch.no_grad():
        (result,) = torchtrip.check(Norm(is_faulty=True), torch.randn(4, 16), paths="trace", vary=False)
    assert (result.kind, result.layers, result.notes) == ("value", (), ())


class Scaled(torch.nn.Linear):
    """Traced, its weights are off by about `error` of their size."""

    def __init__(self, error):
        super().__init__(16, 16)
        self.register_buffer("noise", 1 + error * torch.randn(16, 16))

    def forward(self, x):
        return torch.nn.functional.linear(
            x, self.weight * (self.noise if torch.jit.is_tracing() else 1), self.bias
        )


class Branches(torch.nn.Module):
    """`damped` has the largest error of its own, and the least effect."""

    def __init__(self, error=0.02):
        super().__init__()
        self.first, self.damped, self.last = Scaled(0.005), Scaled(0.2), Scaled(error)

    def forward(self, x):
        x = self.first(x)
        return self.last(x + 0.001 * self.damped(x))


@pytest.mark.parametrize("error", [0.02, 5], ids=["slight", "gross"])
def test_under_a_tolerance_layers_are_ranked_by_their_effect(error):
    torch.manual_seed(0)
    with torch.no_grad():
        (result,) = torchtrip.check(
            Branches(error), torch.randn(64, 16), paths="trace", vary=False, atol=1e-6
        )
    layers = {layer.module: layer for layer in result.layers if layer.share is not None}
    assert result.mismatch.module == "last" and layers["last"].share > 0.85
    assert abs(layers["damped"].share) < 0.01 and 0.1 < layers["damped"].own_error < 0.4


class Attention(torch.nn.Module):
    """Its heads are held in two orders, which only values tell apart once the names are gone."""

    def __init__(self):
        super().__init__()
        self.qkv, self.out = torch.nn.Linear(32, 96), torch.nn.Linear(32, 32, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).view(2, 8, 3, 4, 8).permute(2, 0, 3, 1, 4)
        return x + self.out(((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2))


@pytest.mark.slow
def test_the_layers_of_a_quantized_file_have_their_true_errors(tmp_path):
    onnx, quantization = map(pytest.importorskip, ("onnx", "onnxruntime.quantization"))
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(*(Attention() for _ in range(3))).eval(), torch.randn(2, 8, 32)
    exported = torch.onnx.export(model, (x,), dynamo=True, verbose=False).model_proto
    exported.graph.ClearField("value_info")
    onnx.save(exported, file := str(tmp_path / "m.onnx"))
    quantization.quantize_dynamic(file, file, weight_type=quantization.QuantType.QUInt8)
    (result,) = torchtrip.check(model, x, artifact=file, vary=False, metric="sqnr>=80")
    errors = {layer.module: layer.own_error for layer in result.layers if layer.type == "Linear"}
    assert len(errors) == 6 and all(1e-3 < error < 0.03 for error in errors.values()), result.layers
    assert all(layer.own_error < 1e-5 for layer in result.layers if layer.type != "Linear")
