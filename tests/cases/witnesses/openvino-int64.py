"""An input that int32 cannot hold."""
import torch

PATH = "export+openvino"


class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1


def get_inputs():
    return [torch.tensor([2**40, 3])]


TWIN = "2**40", "2**20"
