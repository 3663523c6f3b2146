"""A global float."""
import torch

PATH = "script"
SCALE = 2.0


class Model(torch.nn.Module):
    def forward(self, x):
        return x * SCALE


def get_inputs():
    return [torch.randn(3)]


TWIN = "x * SCALE", "x * 2.0"
