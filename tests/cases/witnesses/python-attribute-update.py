"""A counter in a plain attribute."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.step = 0

    def forward(self, x):
        self.step += 1
        return x * self.step


def get_inputs():
    return [torch.randn(3)]


TWIN = "x * self.step", "x * 2"
