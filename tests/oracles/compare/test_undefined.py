"""What one backend leaves open excuses those elements on that backend, and nothing else anywhere."""

import pytest
import torch

from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.stage import Aspect

WITH_NAN = "torch.tensor([[1.0, float('nan')], [2.0, 3.0]])"
HUGE = "torch.tensor([[1e30, 1e30], [2.0, 3.0]])"


def undefined_on(path):
    return registry.resolve(path)[-1].limits.undefined


@pytest.mark.parametrize(
    ("path", "body", "call", "is_open"),
    [
        ("export+onnx", "x.amax(1)", WITH_NAN, True),
        ("export+onnx", "x.argmin(1)", WITH_NAN, True),
        ("export+onnx", "x.sign()[:, 1]", WITH_NAN, True),
        ("export+onnx", "torch.max_pool1d(x, 2)", WITH_NAN, True),
        ("export+onnx", "torch.cat([x[:0, :1].mean(0), x[1, :1]])", WITH_NAN, True),
        ("export+onnx", "torch.cat([x[:0, :1].sum(0), x[1, :1]])", WITH_NAN, False),
        ("export+onnx", "x.relu()[:, 1]", WITH_NAN, False),
        ("export+executorch", "x.sign()[:, 1]", WITH_NAN, True),
        ("export+executorch", "x.amax(1)", WITH_NAN, False),
        ("export+xnnpack", "x.relu()[:, 1]", WITH_NAN, True),
        ("compile", "x.argmax(1)", WITH_NAN, True),
        ("compile", "x.max(1).values", WITH_NAN, False),
        ("compile", "x.clamp(min=0)[:, 1]", WITH_NAN, False),
        ("export+decompose", "x[:, :, None].repeat(1, 1, 2).add(torch.eye(2)).det()", WITH_NAN, True),
        ("export+decompose", "x.norm(1, dim=1)", HUGE, True),
        ("export+decompose", "x.abs()[:, 0]", HUGE, False),
        ("script", "x.argmax(1)", WITH_NAN, False),
    ],
)
def test_only_the_first_element_may_be_open(source, planted, path, body, call, is_open):
    text = source(f"return ({body}).float().flatten()", call)

    def wrong_at(element):
        return planted(
            text,
            lambda model: lambda x: model(x).index_fill(0, torch.tensor(element), -77),
            undefined=undefined_on(path),
        )

    assert wrong_at(0).verdict == ("inconclusive" if is_open else "finding")
    assert wrong_at(1).verdict == "finding"


@pytest.mark.parametrize(
    ("other", "skips", "verdict"),
    [
        ("x.half().float() + 1e-2", True, "finding"),
        ("x * 1", True, "inconclusive"),
        ("x * 1", False, "finding"),
    ],
)
def test_a_cast_to_half_may_be_skipped_and_no_more(source, planted, other, skips, verdict):
    texts = (source(f"return ({body}) * 3 + x") for body in ("x.half().float()", other))
    assert planted(*texts, skips_half_casts=lambda capture: skips).verdict == verdict


@pytest.mark.parametrize(
    ("body", "bad", "rank"),
    [
        ("torch.nn.functional.smooth_l1_loss(x, x, beta=n)", "torch.ones(2), -1", "exception"),
        ("x[x.long()]", "torch.full((2,), 7.0), 1", None),
    ],
)
def test_lost_validation_is_a_finding_unless_it_reads_values(source, planted, body, bad, rank):
    texts = (
        source(f"return {text}", "torch.ones(2), 1", bad, parameters="x, n")
        for text in (body, body.replace("=n", "=1").replace(".long()", ".long() % 2"))
    )
    result = planted(*texts, loses=[Aspect.EXCEPTIONS], validates_arguments=True)
    assert (result.rank, result.rule) == (rank, None if rank else "no-runtime-checks")


def test_a_dict_with_tensors_as_keys_is_compared_by_position(source, planted):
    text = source("return {x.add_(1): x * 2}")
    assert planted(text, source("return {x.add_(1) + 0.5: x * 2}")).verdict == "pass"
    assert planted(text, source("return {x.add_(1): x * 3}")).kind == "value"
