import torch
from torch import compile


def standardise(x):
    return (x - x.mean()) / (x.std() + 1e-6)


def pool(features, mask):
    features = torch.relu(features) * mask.unsqueeze(-1)
    try:
        pooled = features.mean(3)
    except IndexError:
        pooled = features.mean(1)
    return torch.tanh(pooled).flatten(1)


def run(fn, *inputs):
    for backend in ["eager", "aot_eager"]:
        torch._dynamo.reset()
        print(fn.__name__, backend, compile(fn, backend=backend)(*inputs).shape)


features = torch.randn(3, 7, 10).transpose(1, 2)
run(standardise, features)  # works
run(pool, features, torch.rand(3, 10) > 0.3)  # crashes
