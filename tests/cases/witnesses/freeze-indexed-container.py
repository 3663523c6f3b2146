"""A ModuleList indexed through an interface."""
import torch

PATH = "script+freeze"


@torch.jit.interface
class Layer(torch.nn.Module):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.ReLU(), torch.nn.Tanh()])

    def forward(self, x):
        layer: Layer = self.layers[x.dim()]
        return layer.forward(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "layer: Layer = self.layers[x.dim()]", "layer = self.layers[1]"
