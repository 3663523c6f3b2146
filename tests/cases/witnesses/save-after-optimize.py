"""The convolution's weight has become a oneDNN tensor."""
import torch

PATH = "trace+freeze+optimize+save"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(2, 2, 3)

    def forward(self, x):
        return self.conv(x)


def get_inputs():
    return [torch.randn(1, 2, 4, 4)]


TWIN = "self.conv(x)", "x * 2"
