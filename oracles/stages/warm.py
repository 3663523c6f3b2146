"""A tiny model for the parents of workers to convert, since each backend spends seconds on its first.

A warm-up must not run a backward pass or a foreign runtime, whose threads a fork would lose.
"""

from __future__ import annotations

from typing import Any

import torch


def model() -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    layers = torch.nn.Linear(3, 3), torch.nn.GELU(), torch.nn.Softmax(-1)
    return torch.nn.Sequential(*layers).eval().requires_grad_(False), (torch.ones(2, 3),)


def exported(strict: bool = False) -> Any:
    return torch.export.export(*model(), strict=strict)
