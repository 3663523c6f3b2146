"""A result in float64."""
import torch

PATH = "export+openvino"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.double() / 3


def get_inputs():
    return [torch.randn(3)]


TWIN = "double", "float"
