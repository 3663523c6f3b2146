"""An operator that is newer than the opset."""
import torch

PATH = "export+onnx:opset=13"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.layer_norm(x, [3])


def get_inputs():
    return [torch.randn(3)]


TWIN = "opset=13", "opset=18"
