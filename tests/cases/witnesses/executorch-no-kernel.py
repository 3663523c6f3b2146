"""Sorting is Core ATen, and has no portable kernel."""
import torch

PATH = "export+executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sort().values


def get_inputs():
    return [torch.randn(3)]


TWIN = "x.sort().values", "x.topk(3).values"
