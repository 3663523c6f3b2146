"""Eager rejects a negative index, and Gather counts it from the end."""
import torch

PATH = "onnx-legacy"


class Model(torch.nn.Module):
    def forward(self, x, index):
        return x.index_select(0, index)


def get_calls():
    return [((torch.randn(3), torch.tensor([i])), {}) for i in (1, -1)]


TWIN = "(1, -1)", "(1, 2)"
