"""A special function that ONNX lacks."""
import torch

PATH = "onnx-legacy"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.special.airy_ai(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "torch.special.airy_ai(x)", "torch.sin(x)"
