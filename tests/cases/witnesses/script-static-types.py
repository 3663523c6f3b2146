"""One variable is an int on one branch and a tensor on the other."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x):
        if x.dim() > 1:
            y = 1
        else:
            y = x
        return x + y


def get_inputs():
    return [torch.randn(3)]


TWIN = "y = 1", "y = x * 1"
