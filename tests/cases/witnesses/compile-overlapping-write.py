"""A write to windows that may overlap."""
import torch

PATH = "compile:backend=aot_eager"
ONLY_ON = "2.9."


class Model(torch.nn.Module):
    def forward(self, x):
        return x.unfold(0, 2, 1).zero_()


def get_inputs():
    return [torch.randn(4)]


TWIN = "unfold(0, 2, 1)", "unfold(0, 2, 2)"
