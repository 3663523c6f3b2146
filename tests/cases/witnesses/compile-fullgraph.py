"""A branch on a value ends the graph."""
import torch

PATH = "compile:backend=eager:fullgraph=true"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x * 3


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.sum() > 0", "x.dim() > 0"
