"""A module in training mode."""
import torch

PATH = "script+freeze"
TRAINING = True


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2


def get_inputs():
    return [torch.randn(3)]


TWIN = "True", "False"
