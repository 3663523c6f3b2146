"""A while loop."""
import torch

PATH = "script+convert"


class Model(torch.nn.Module):
    def forward(self, x):
        while bool(x.abs().sum() < 10):
            x = x * 2
        return x


def get_inputs():
    return [torch.randn(3)]


TWIN = "while bool(x.abs().sum() < 10)", "for _ in range(2)"
