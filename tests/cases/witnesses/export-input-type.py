"""An argument of a class that pytree does not know."""
import torch

PATH = "export"


class Batch:
    def __init__(self, x):
        self.x = x


class Model(torch.nn.Module):
    def forward(self, batch):
        return batch.x * 2


def get_inputs():
    return [Batch(torch.randn(3))]


TWIN = "class Batch:\n    def __init__(self, x):\n        self.x = x", "import collections\nBatch = collections.namedtuple(\"Batch\", \"x\")"
