"""The gradient of a gradient."""
import torch

PATH = "compile:backend=aot_eager"


class Model(torch.nn.Module):
    def forward(self, x):
        y = x.cos()
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def get_inputs():
    return [torch.randn(3, requires_grad=True)]


TWIN = "torch.autograd.grad(y.sum(), x, create_graph=True)[0]", "y * 2"
