"""Convolution in float64."""
import torch

PATH = "onnx-legacy"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 1, 2).double()

    def forward(self, x):
        return self.conv(x)


def get_inputs():
    return [torch.randn(1, 1, 3, 3, dtype=torch.float64)]


TWIN = "self.conv(x)", "x * 2"
