"""The whole forward is hidden from Dynamo."""
import torch

PATH = "compile:backend=eager"


class Model(torch.nn.Module):
    @torch.compiler.disable
    def forward(self, x):
        return x.sin()


def get_inputs():
    return [torch.randn(3)]


TWIN = "    @torch.compiler.disable\n", ""
