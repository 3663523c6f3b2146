"""Custom operators, most of them with one mistake in their registration."""
from typing import Optional

import torch


def shifted(x: torch.Tensor, y: torch.Tensor, alpha: float, bias: Optional[torch.Tensor] = None) -> torch.Tensor:
    return (x * alpha + (y if bias is None else y + bias)).contiguous()


def with_fake(name, fake):
    operator = torch.library.custom_op(f"own::{name}", shifted, mutates_args=())
    operator.register_fake(fake)
    return operator


right = with_fake("right", shifted)
wrong_dtype = with_fake("wrong_dtype", lambda *args: shifted(*args).double())
forgets_bias = with_fake("forgets_bias", lambda x, y, alpha, bias=None: shifted(x, y, alpha, bias)[..., : None if bias is None else 1])
wrong_strides = with_fake("wrong_strides", lambda x, y, alpha, bias=None: x * alpha + (y if bias is None else y + bias))


@torch.library.custom_op("own::add_", mutates_args=("x",))
def add_(x: torch.Tensor, n: int) -> None:
    x.add_(n)


@torch.library.custom_op("own::undeclared_write", mutates_args=())
def undeclared_write(x: torch.Tensor) -> torch.Tensor:
    return x.add_(1).clone()


@torch.library.custom_op("own::pooled", mutates_args=())
def pooled(x: torch.Tensor, rows: torch.Tensor, mode: str) -> torch.Tensor:
    return {"sum": torch.sum, "max": torch.amax}[mode](x[rows], 1)


undeclared_write.register_fake(torch.empty_like)
pooled.register_fake(lambda x, rows, mode: x[rows].sum(1) if mode == "sum" else x[rows].amax(1))


def pooled_samples():
    yield torch.randn(5, 7), torch.tensor([0, 3, 3]), "sum"
    yield (torch.randn(6, 2), torch.tensor([1, 5])), {"mode": "max"}
