import pytest
import torch
import torch.nn.functional as F

from torchtrip.generators import generate
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import aten_call, ill_formed
from torchtrip.generators.mutate.draft import Draft

aten, IMAGE = torch.ops.aten, torch.ones(1, 2, 4, 5)


def is_ill_formed(call):
    with aten_call.Recorder() as recorder:
        call()
    return ill_formed.is_among(recorder.calls)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (
            lambda: F.interpolate(IMAGE, scale_factor=(1.7, 0.6)),
            lambda: aten.upsample_nearest2d(IMAGE, [6, 9], 1.7, 0.6),
        ),
        (
            lambda: aten.upsample_nearest2d(IMAGE, [6, 10], None, 2.0),
            lambda: aten.upsample_nearest2d(IMAGE, [6, 9], None, 2.0),
        ),
        (
            lambda: F.scaled_dot_product_attention(IMAGE[:, :, :3], IMAGE, IMAGE),
            lambda: aten._scaled_dot_product_flash_attention_for_cpu(IMAGE, IMAGE[:, :, :3], IMAGE),
        ),
        (
            lambda: F.scaled_dot_product_attention(IMAGE.mT, IMAGE.mT, IMAGE.mT),
            lambda: aten._scaled_dot_product_flash_attention_for_cpu(IMAGE.mT.contiguous().mT, IMAGE, IMAGE),
        ),
        (
            lambda: F.batch_norm(IMAGE, None, None, bias=torch.ones(2), training=True),
            lambda: F.batch_norm(IMAGE, None, None, bias=torch.ones(1, 2, 1, 1), training=True),
        ),
        (lambda: aten.native_dropout(IMAGE, 1.0, False), lambda: aten.native_dropout(IMAGE, 2.0, False)),
    ],
)
def test_only_the_call_that_breaks_its_contract_is_ill_formed(right, wrong):
    assert not is_ill_formed(right) and is_ill_formed(wrong)


def test_no_mutant_has_a_size_that_contradicts_its_scale():
    source = (
        "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n"
        "        return torch.ops.aten.upsample_nearest1d(x, [8], 2.0)\n"
        "def get_inputs():\n    return [torch.randn(1, 2, 4)]\n"
    )
    mutants = [generate.neighbour(at, source, GeneratorOptions(("export",))) for at in range(20)]
    assert any(mutants) and not any(Draft(each, None).is_ill_formed() for each in filter(None, mutants))
