"""A write to one input reaches the other."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x.add_(1) + y


def get_inputs():
    return list(torch.randn(4).unfold(0, 3, 1))


TWIN = "x.add_(1)", "x.add(1)"
