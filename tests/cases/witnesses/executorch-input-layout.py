"""A transposed input."""
import torch

PATH = "export+executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2


def get_inputs():
    return [torch.randn(2, 3).t()]


TWIN = ".t()", ""
