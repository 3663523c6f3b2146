import torch
import torch.nn as nn
from torch.export import Dim, export


class Meter(nn.Module):
    def __init__(self, hidden: int):
        super().__init__()
        self.embed = nn.Embedding(50, hidden)
        self.proj = nn.Linear(hidden, hidden, bias=False)
        self.register_buffer("total", torch.zeros(hidden))

    def forward(self, ids, *, scale):
        h = self.proj(self.embed(ids)).relu() * scale
        self.total += h.detach().sum((0, 1))
        return {"hidden": h, "mean": self.total / ids.shape[1]}


ids = torch.randint(0, 50, (2, 9))
length = Dim("length", min=2, max=128)
program = export(
    Meter(16).eval(),
    (ids,),
    {"scale": torch.tensor(2.0)},
    dynamic_shapes={"ids": {1: length}, "scale": None},
    strict=True,
)
print(program)
