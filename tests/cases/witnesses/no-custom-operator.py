"""The operator is defined, and not called."""
import torch

PATH = "opcheck"


@torch.library.custom_op("witness::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x + x


doubled.register_fake(torch.empty_like)


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2


def get_inputs():
    return [torch.randn(3)]


TWIN = "x * 2", "doubled(x)"
