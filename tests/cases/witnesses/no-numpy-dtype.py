"""An input in bfloat16."""
import torch

PATH = "export+openvino"


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x


def get_inputs():
    return [torch.randn(3, dtype=torch.bfloat16)]


TWIN = "bfloat16", "float32"
