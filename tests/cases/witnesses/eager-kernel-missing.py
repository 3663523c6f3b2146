"""Eager has no dot product of booleans."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x):
        return x @ x


def get_calls():
    return [((torch.randn(3),), {}), ((torch.randn(3) > 0,), {})]


TWIN = "torch.randn(3) > 0", "torch.randn(2, 3)"
