"""A product of matrices goes to eager's own kernel."""
import torch

PATH = "compile:codegen=triton"


class Model(torch.nn.Module):
    def forward(self, x):
        return x @ x


def get_inputs():
    return [torch.randn(8, 8)]


TWIN = "x @ x", "x * x"
