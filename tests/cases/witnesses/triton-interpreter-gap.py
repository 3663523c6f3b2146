"""The case's own lowering is a line of a GPU's assembly."""
import torch
from torch._inductor.lowering import make_pointwise, register_lowering
from torch._inductor.virtualized import ops

PATH = "compile:codegen=triton"


@torch.library.custom_op("witness::moved", mutates_args=())
def moved(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


moved.register_fake(torch.empty_like)
register_lowering(torch.ops.witness.moved.default)(
    make_pointwise(lambda x: ops.inline_asm_elementwise(x, asm="mov.b32 $0, $1;"))
)


class Model(torch.nn.Module):
    def forward(self, x):
        return moved(x) * 2


def get_inputs():
    return [torch.randn(8)]


TWIN = "moved(x) * 2", "x * 2"
