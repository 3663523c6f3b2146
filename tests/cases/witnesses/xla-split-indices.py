"""The indices are an input, and so move to the device."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x, indices):
        return torch.tensor_split(x, indices)


def get_inputs():
    return [torch.randn(4), torch.tensor([1])]


TWIN = "split(x, indices)", "split(x, [1])"
