"""A branch on the strides."""
import torch

PATH = "export"


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.is_contiguous() else x * 3


def get_calls():
    return [((torch.randn(2, 2),), {}), ((torch.randn(2, 2).t(),), {})]


TWIN = ".t()", ""
