"""Two views of one tensor."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x + y


def get_inputs():
    return list(torch.randn(2, 3))
