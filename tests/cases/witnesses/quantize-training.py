"""A module in training mode."""
import torch

PATH = "export+quantize"
TRAINING = True


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x.sin()


def get_inputs():
    return [torch.randn(3)]


TWIN = "True", "False"
