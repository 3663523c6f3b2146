"""The product that fails on the second call is never used."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def forward(self, x):
        unused = x @ torch.ones(3)
        return x * 2


def get_calls():
    return [((torch.randn(3),), {}), ((torch.randn(4),), {})]


TWIN = "return x * 2", "return x * unused"
