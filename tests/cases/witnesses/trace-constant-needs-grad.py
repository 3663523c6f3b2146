"""A plain attribute that requires grad."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = [torch.ones(3, requires_grad=True)]

    def forward(self, x):
        return x * self.scale[0]


def get_inputs():
    return [torch.randn(3)]


TWIN = ", requires_grad=True", ""
