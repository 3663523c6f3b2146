"""A dict of a tensor and a tuple."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x):
        return x["a"] + x["b"][0]


def get_inputs():
    return [{"a": torch.randn(3), "b": (torch.randn(3),)}]


TWIN = "(torch.randn(3),)", "torch.randn(3)"
