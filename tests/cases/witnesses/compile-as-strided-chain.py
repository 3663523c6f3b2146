"""A write through as_strided of a view."""
import torch

PATH = "compile:backend=aot_eager"


class Model(torch.nn.Module):
    def forward(self, x):
        return x[1:].as_strided([2], [1]).mul_(2)


def get_inputs():
    return [torch.randn(4)]


TWIN = "x[1:].as", "x.as"
