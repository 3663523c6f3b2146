"""An attribute of interface type is replaced in forward."""
import torch

PATH = "script+freeze"


@torch.jit.interface
class Layer(torch.nn.Module):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        pass


class Model(torch.nn.Module):
    current: Layer

    def __init__(self):
        super().__init__()
        self.current = torch.nn.ReLU()
        self.other = torch.nn.Tanh()

    def forward(self, x):
        self.current = self.other
        return self.current.forward(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.current = self.other", "pass"
