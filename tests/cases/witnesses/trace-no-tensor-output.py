"""Only an int comes back."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.dim()


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.dim()", "x * x.dim()"
