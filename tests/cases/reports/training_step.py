import copy

import torch
from torch import nn

torch._dynamo.config.capture_scalar_outputs = True


class RunningScale(nn.Module):
    def __init__(self, features, momentum):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("level", torch.ones(features))

    def forward(self, x):
        y = x * (self.level + 0.5)
        with torch.no_grad():
            self.level.mul_(self.momentum).add_(x.abs().mean(0))
        return y


def gradients(net, batch, target):
    loss = nn.functional.mse_loss(net(batch), target)
    loss.backward()
    return [p.grad for p in net.parameters()]


torch.manual_seed(0)
net = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), RunningScale(8, momentum=0.5), nn.Linear(8, 2))
net.train()
twin = torch.compile(copy.deepcopy(net), backend="aot_eager")
batch, target = torch.randn(16, 6), torch.randn(16, 2)
torch.testing.assert_close(gradients(twin, batch, target), gradients(net, batch, target))
