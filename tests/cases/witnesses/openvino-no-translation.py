"""An operator that it does not know."""
import torch

PATH = "export+openvino"


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.special.bessel_j0(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "special.bessel_j0", "sin"
