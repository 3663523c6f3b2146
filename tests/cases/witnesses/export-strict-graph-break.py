"""Dynamo has no rule for this builtin on a dynamic size."""
import torch

PATH = "export-strict"
ONLY_ON = "2.9."
DYNAMIC_DIMS = {"x": [0]}


class Model(torch.nn.Module):
    def forward(self, x):
        return x * divmod(x.shape[0], 3)[0]


def get_inputs():
    return [torch.randn(4)]


TWIN = "{\"x\": [0]}", "{}"
