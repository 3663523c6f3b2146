"""A complex input."""
import torch

PATH = "onnx-legacy"


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x


def get_inputs():
    return [torch.randn(3, dtype=torch.complex64)]


TWIN = "complex64", "float64"
