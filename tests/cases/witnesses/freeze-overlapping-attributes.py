"""One attribute is a view of another, and is written to."""
import torch

PATH = "script+freeze"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.whole = torch.zeros(3)
        self.part = [self.whole[:2]]

    def forward(self, x):
        self.part[0][0] += 1
        return x + self.whole


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.whole[:2]", "self.whole[:2].clone()"
