"""The case sets something that torch does not have."""
import torch

PATH = "compile:backend=eager"
COMPILER_SETTINGS = {"torch._dynamo.config.specialise_int": True}


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sin()


def get_inputs():
    return [torch.randn(3)]


TWIN = "specialise", "specialize"
