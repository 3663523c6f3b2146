"""A complex tensor is cast."""
import torch

PATH = "export+executorch"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.to(torch.complex128)


def get_inputs():
    return [torch.randn(3, dtype=torch.complex64)]
