import torch
from model import get_model  # noqa: F401
from torch.utils.data import DataLoader, TensorDataset


def get_calls():
    return DataLoader(TensorDataset(torch.randn(1000, 16), torch.randint(10, [1000])), batch_size=32)


DYNAMIC_DIMS = {"input": [0]}
NO_GRAD = True
