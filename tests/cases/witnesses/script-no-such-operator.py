"""A method that exists only in Python."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * x.nelement() * x.dim_order()[0]


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.nelement() * x.dim_order()[0]", "x.numel()"
