"""A set display."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * len({1, 2})


def get_inputs():
    return [torch.randn(3)]


TWIN = "{1, 2}", "[1, 2]"
