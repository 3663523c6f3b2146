"""A float argument."""
import torch

PATH = "export+executorch"
ONLY_ON = "2.9."


class Model(torch.nn.Module):
    def forward(self, x, scale):
        return x * scale


def get_inputs():
    return [torch.randn(3), 2.5]


TWIN = "2.5", "torch.tensor(2.5)"
