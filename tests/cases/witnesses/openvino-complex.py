"""A complex input."""
import torch

PATH = "export+openvino"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.abs()


def get_inputs():
    return [torch.randn(3, dtype=torch.complex64)]


TWIN = "complex64", "float32"
