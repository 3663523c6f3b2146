"""A keyword-only tensor."""
import torch

PATH = "trace"


class Model(torch.nn.Module):
    def forward(self, x, *, y):
        return x + y


def get_calls():
    return [((torch.randn(3),), {"y": torch.randn(3)})]


TWIN = "*, ", ""
