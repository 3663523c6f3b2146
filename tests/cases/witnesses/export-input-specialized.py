"""A Python argument that changes."""
import torch

PATH = "export"


class Model(torch.nn.Module):
    def forward(self, x, n):
        return x * n


def get_calls():
    return [((torch.randn(3), n), {}) for n in (2, 3)]


TWIN = "(2, 3)", "(2, 2)"
