"""A plain attribute stays on the CPU when the module moves."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.extra = torch.ones(2)

    def forward(self, x):
        return torch.cat([x, self.extra])


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.extra])", "self.extra.to(x.device)])"
