"""A custom autograd function."""
import torch

PATH = "trace+save"


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2


class Model(torch.nn.Module):
    def forward(self, x):
        return Double.apply(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "Double.apply(x)", "x * 2"
