"""A fork."""
import torch

PATH = "script+lite"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.jit.wait(torch.jit.fork(torch.neg, x))


def get_inputs():
    return [torch.randn(3)]


TWIN = "torch.jit.wait(torch.jit.fork(torch.neg, x))", "torch.neg(x)"
