"""NumPy's spelling of an option."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sum(axis=0, keepdims=True)


def get_inputs():
    return [torch.randn(3)]


TWIN = "axis=0, keepdims", "dim=0, keepdim"
