"""A linear layer pins the dimension that is marked as dynamic."""
import torch

PATH = "export"
DYNAMIC_DIMS = {"x": [0]}
ONLY_ON = "2.3."


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)

    def forward(self, x):
        return self.linear(x)


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.linear(x)", "x * 2"
