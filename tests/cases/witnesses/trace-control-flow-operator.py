"""torch.cond under the tracer."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))


def get_inputs():
    return [torch.randn(3)]


TWIN = "torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))", "torch.where(x.sum() > 0, x.sin(), x.cos())"
