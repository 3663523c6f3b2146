"""The spacing is a list of Scalars."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.gradient(x, spacing=[2.0, 1.0])


def get_inputs():
    return [torch.randn(2, 2)]


TWIN = ", spacing=[2.0, 1.0]", ""
