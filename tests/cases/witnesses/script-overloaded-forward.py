"""A bare GRU."""
import torch

PATH = "script"


def get_model():
    return torch.nn.GRU(3, 2)


def get_inputs():
    return [torch.randn(2, 3)]


TWIN = "GRU(3, 2)", "GRUCell(3, 2)"
