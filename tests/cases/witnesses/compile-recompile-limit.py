"""Each call needs a graph of its own."""
import torch

PATH = "compile:backend=eager"


class Model(torch.nn.Module):
    def forward(self, x, name):
        return x * len(name)


def get_calls():
    return [((torch.randn(3), "a" * n), {}) for n in range(66)]


TWIN = "range(66)", "range(10)"
