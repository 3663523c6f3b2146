import pytest
import torch
import torch.nn.functional as F

from torchtrip.oracles.eager import ill_formed

aten, IMAGE, ROW = torch.ops.aten, torch.ones(1, 2, 4, 5), torch.ones(4)


def is_ill_formed(call):
    call()
    return ill_formed.is_in("torch._fft_c2r(", call)


def lstm(rows):
    state, weights = [torch.ones(1, 1, 2)] * 2, [torch.ones(rows, 2)] * 2
    return torch.lstm(torch.ones(1, 3, 2), state, weights, False, 1, 0.5, True, False, True)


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
        (lambda: aten._reshape_alias(ROW, [2, 2], [2, 1]), lambda: aten._reshape_alias(ROW, [0, 6], [6, 1])),
        (
            lambda: torch.affine_grid_generator(torch.ones(1, 2, 3), [1, 1, 4, 2], False),
            lambda: torch.affine_grid_generator(torch.ones(1, 1, 3), [1, 1, 4, 0], False),
        ),
        (
            lambda: aten._softmax_backward_data(ROW, ROW, 0, torch.float32),
            lambda: aten._softmax_backward_data(ROW, ROW, 0, torch.int64),
        ),
        (
            lambda: aten.huber_loss_backward(ROW, ROW, ROW, 0, 1.25),
            lambda: aten.huber_loss_backward(ROW, ROW, ROW, 0, -1.25),
        ),
        (
            lambda: aten._unsafe_masked_index(ROW, torch.tensor([False, True]), [torch.tensor([9, 0])], 0),
            lambda: aten._unsafe_masked_index(ROW, torch.tensor([True, False]), [torch.tensor([9, 0])], 0),
        ),
        (lambda: lstm(rows=8), lambda: lstm(rows=7)),
    ],
)
def test_only_the_call_that_breaks_its_contract_is_ill_formed(right, wrong):
    assert not is_ill_formed(right) and is_ill_formed(wrong)


@pytest.mark.parametrize(
    "call",
    [
        # Its fake kernel refuses it, which is a bug.
        lambda: F.cross_entropy(IMAGE[0, 0], torch.ones(4, dtype=torch.uint8)),
        # Its fake kernel gives another dtype, which is a bug too.
        lambda: aten._native_batch_norm_legit_functional(
            *(x.bfloat16() for x in (IMAGE[0], ROW, ROW, ROW, ROW)), True, 0.1, 1e-5
        ),
        lambda: aten._unique2(ROW),
        lambda: aten._masked_softmax_backward(ROW, ROW, ROW > 1, 0),
        lambda: torch.func.jvp(lambda x: x.clamp_min(0), (ROW,), (ROW,)),
        lambda: torch.eye(2).to_sparse()._values(),
        lambda: torch.eye(2).to_sparse_csr().zero_(),
    ],
)
def test_what_a_fake_kernel_cannot_judge_is_not_held_against_a_call(call):
    assert not is_ill_formed(call)
