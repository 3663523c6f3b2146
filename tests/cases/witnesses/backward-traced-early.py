"""Forward overwrites what the backward needs."""
import torch

PATH = "compile:backend=aot_eager"


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sigmoid().add_(2)


def get_inputs():
    return [torch.randn(3, requires_grad=True)]


TWIN = "add_", "add"
