"""Eager has no abs for booleans."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.abs()


def get_calls():
    return [((torch.randn(3),), {}), ((torch.randn(3) > 0,), {})]
