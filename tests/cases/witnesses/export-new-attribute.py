"""The last result is kept in a plain attribute."""
import torch

PATH = "export"
ONLY_ON = "2.9."


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(3)

    def forward(self, x):
        self.last = x * 2
        return self.last + 1


def get_inputs():
    return [torch.randn(3)]


TWIN = "self.last = x * 2\n        return self.last + 1", "return self.last + x"
