import torch


def get_model():
    torch.manual_seed(0)  # your own would load its weights here
    layers = torch.nn.Linear(16, 64), torch.nn.GELU(), torch.nn.LayerNorm(64), torch.nn.Linear(64, 10)
    return torch.nn.Sequential(*layers)


def get_inputs():
    return [torch.randn(8, 16)]


DYNAMIC_DIMS = {"input": [0]}
NO_GRAD = True
