"""The quantizer takes no cumulative sum."""
import torch

PATH = "export+quantize"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.cumsum(0)


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.cumsum(0)", "x.cumsum(0) + x"
