"""A branch for a single row."""
import torch

PATH = "export"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.size(0) == 1 else x * 3


def get_calls():
    return [((torch.randn(3),), {}), ((torch.randn(1),), {})]


TWIN = "torch.randn(1)", "torch.randn(2)"
