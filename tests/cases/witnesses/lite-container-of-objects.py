"""A list of objects."""
import torch

PATH = "script+lite"


class Box:
    def __init__(self, x: torch.Tensor):
        self.x = x


class Model(torch.nn.Module):
    def forward(self, x):
        return [Box(x)]


def get_inputs():
    return [torch.randn(3)]


TWIN = "[Box(x)]", "[x]"
