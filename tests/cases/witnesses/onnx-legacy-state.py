"""A buffer that adds up across calls."""
import torch

PATH = "onnx-legacy"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 2


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.total * 2", "x * 2"
