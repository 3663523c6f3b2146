"""An attribute that holds a set."""
import torch

PATH = "script"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.names = {"a", "b"}

    def forward(self, x):
        return x * len(self.names)


def get_inputs():
    return [torch.randn(3)]


TWIN = "{\"a\", \"b\"}", "[\"a\", \"b\"]"
