"""An int argument."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x, n):
        return x * n


def get_inputs():
    return [torch.randn(3), 2]


TWIN = ", 2]", ", torch.tensor(2)]"
