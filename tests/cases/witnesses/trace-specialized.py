"""The loop is unrolled for the example's length."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x):
        for row in range(x.size(0)):
            x = x * 2
        return x


def get_calls():
    return [((torch.randn(2),), {}), ((torch.randn(3),), {})]


TWIN = "x.size(0)", "x.dim()"
