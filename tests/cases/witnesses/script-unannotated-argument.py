"""An int passed to a parameter with no annotation."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x, n):
        return x * n


def get_inputs():
    return [torch.randn(3), 2]


TWIN = "x, n)", "x, n: int)"
