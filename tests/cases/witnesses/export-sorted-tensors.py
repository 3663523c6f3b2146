"""The order of a list depends on the values of tensors."""
import torch

PATH = "export-strict"
ONLY_ON = "2.9."


class Model(torch.nn.Module):
    def forward(self, x):
        return sorted([x.sum(), x.mean()])[0]


def get_inputs():
    return [torch.randn(4)]


TWIN = "sorted([x.sum(), x.mean()])", "sorted([x.dim(), 2]) and [x * 2]"
