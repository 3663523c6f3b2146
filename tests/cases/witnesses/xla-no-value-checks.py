"""An index out of range on the second call."""
import torch

PATH = "xla"


class Model(torch.nn.Module):
    def forward(self, x, index):
        return x.index_select(0, index)


def get_calls():
    return [((torch.randn(3), torch.tensor([i])), {}) for i in (1, 5)]


TWIN = "x.index_select(0, index)", "x.sum(int(index) - 1)"
