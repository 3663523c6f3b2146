"""A complex tensor is cast."""
import torch

PATH = "export+executorch"
ONLY_ON = "2.9."


class Model(torch.nn.Module):
    def forward(self, x):
        return x.to(torch.complex128)


def get_inputs():
    return [torch.randn(3)]


TWIN = "complex128", "float64"
