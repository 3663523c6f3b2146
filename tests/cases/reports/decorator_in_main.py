"""Padding to a multiple of ten goes wrong from the second length on."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Config:
    temperature: float = 0.7
    smoothing: float = 0.1


CONFIG = Config()


def reference(scores: Tensor, bias: Tensor) -> Tensor:
    padded = round(scores.size(0), -1)
    probs = torch.softmax(scores / CONFIG.temperature + bias, dim=-1)
    return (probs * (1 - CONFIG.smoothing)).cumsum(-1) / padded


@torch.compile(backend="eager", fullgraph=True)
def normalise(scores: Tensor, bias: Tensor) -> Tensor:
    padded = round(scores.size(0), -1)
    probs = torch.softmax(scores / CONFIG.temperature + bias, dim=-1)
    return (probs * (1 - CONFIG.smoothing)).cumsum(-1) / padded


def main():
    bias = torch.linspace(-1, 1, 5)
    for length in (12, 17, 23, 30):
        scores = torch.randn(length, 5)
        assert torch.allclose(normalise(scores, bias), reference(scores, bias)), f"{length=}"


if __name__ == "__main__":
    main()
