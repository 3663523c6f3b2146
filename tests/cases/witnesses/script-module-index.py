"""A ModuleList indexed by a value."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.ReLU(), torch.nn.Tanh()])

    def forward(self, x):
        return self.layers[x.dim()](x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.dim()", "1"
