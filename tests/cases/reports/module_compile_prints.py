import copy

import torch
import torch.nn as nn


class Schedule:
    def __init__(self):
        self.steps = 0

    @property
    def epochs(self):
        return self.steps / 100

    @epochs.setter
    def epochs(self, count):
        self.steps = count * 100


class Model(nn.Module):
    def __init__(self, width, depth=2):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(width, width) for _ in range(depth)])
        self.norm = nn.LayerNorm(width)
        self.act = nn.GELU()

    def forward(self, x):
        schedule = Schedule()
        schedule.epochs = 3
        for layer in self.layers:
            x = x + self.act(layer(x))
        return self.norm(x) * (1 + schedule.steps)


if __name__ == "__main__":
    eager = Model(32).double().eval()
    model = copy.deepcopy(eager)
    model.compile(backend="eager")
    x = torch.randn(4, 32, dtype=torch.float64)
    with torch.no_grad():
        print("max diff:", (eager(x) - model(x)).abs().max().item())  # expected 0
