import itertools

import pytest
import torch

from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.catalogue import kernels, sample_table
from torchtrip.generators.generate import generate, validate
from torchtrip.generators.sweep import cases
from torchtrip.generators.sweep.walk import Extent, walk
from torchtrip.oracles.compat import tables
from torchtrip.oracles.eager.case import load_case

DECOMPOSE = ("export+decompose",)


def steps(seed, count, stage="decompose"):
    return [step for at in range(count) for step in walk(seed, Extent(kernels.sweep_of(stage)))[at]]


def positions(indices, paths=DECOMPOSE, **aim):
    found = (cases.position(index, GeneratorOptions(paths, **aim)) for index in indices)
    return [position for position in found if position is not None]


@pytest.mark.parametrize(
    ("path", "count"),
    [("export+onnx", 189), ("export+executorch", 189)]
    + [(path, 110) for path in ("export+xnnpack", "export+aoti", "compile", *DECOMPOSE)],
)
def test_a_share_of_a_backends_cases_walk_on_without_a_gap(path, count):
    assert positions(range(300), (path,)) == list(range(count))


def test_cases_that_are_to_share_a_batch_are_swept_too():
    options = GeneratorOptions(("compile",), enable=("no-grad",))
    assert positions(range(30), options.paths, enable=options.enable) == list(range(11))
    swept = generate(0, 2, options)
    assert "sweep" in swept.features and "NO_GRAD = True" in swept.source


def test_each_shard_has_its_share():
    for shards, shard in itertools.product((2, 3, 4), range(2)):
        assert 30 <= len(positions(range(shard, 100 * shards, shards))) <= 44


def test_other_paths_and_aimed_campaigns_are_not_swept():
    for path in ("script", "export", "xla", "compile:backend=eager", "export+quantize"):
        assert not positions(range(30), (path,))
    for aim in ({"disable": ("sweep",)}, {"enable": ("hooks",)}, {"ops": 3}, {"only_ops": ("add",)}):
        assert not positions(range(30), **aim)


def test_a_row_of_options_is_spelled_as_keywords():
    calls = [s.call for samples in sample_table.by_operator() for s in samples if s.name == "avg_pool2d"]
    assert any("count_include_pad=True, divisor_override=" in call for call in calls)


def test_every_operator_comes_once_before_any_comes_twice():
    operator_of = {sample: at for at, samples in enumerate(sample_table.by_operator()) for sample in samples}
    count = sum(
        any(kernels.takes(kernels.sweep_of("decompose"), s) for s in samples)
        for samples in sample_table.by_operator()
    )
    assert count > 500
    assert len({operator_of[step.sample] for step in steps(0, count)[:count]}) == count


def test_no_sample_comes_twice_in_one_dtype_and_the_unusual_dtypes_come_later():
    walked = steps(0, 1500)
    assert len(set(walked)) == len(walked)
    assert {step.dtype for step in walked[:500]} <= {"float32", "int64", "bool", "complex64"}
    assert len({step.dtype for step in walked}) == 11


def test_the_first_cases_call_most_of_core_aten():
    leaves = {f"aten.{leaf}" for step in steps(0, 50) for leaf in step.sample.leaves}
    assert len(leaves & tables.core_aten()) >= 0.9 * len(tables.core_aten())


def test_nights_differ():
    assert len(set(steps(0, 150)) & set(steps(1, 150))) < 0.6 * len(steps(0, 150))


def test_its_cases_run_eagerly():
    for index in range(0, 900, 3):
        with load_case(generate(0, index, GeneratorOptions(DECOMPOSE, enable=("sweep",))).source) as case:
            output = case.model()(*case.calls()[0].args)
        assert all(map(torch.is_tensor, output if isinstance(output, tuple) else [output]))


def test_later_calls_have_other_values_in_the_same_shapes_and_dtypes():
    options = GeneratorOptions(DECOMPOSE, enable=("sweep",), only_ops=("cumsum",))
    largest = []
    for index in range(10):
        with load_case(generate(0, index, options).source) as case:
            calls = [call.args for call in case.calls()]
        assert len({tuple((x.shape, x.dtype) for x in args) for args in calls}) == 1
        later = [x for args in calls[1:] for x in args if x.dtype is torch.float32 and x.numel()]
        largest += [x.abs().max().item() for x in later]
    assert min(largest) < 1e-3 and max(largest) > 50


def test_it_can_be_aimed():
    options = GeneratorOptions(DECOMPOSE, enable=("sweep",), only_ops=("cumsum",), disable=("half",))
    written = [generate(0, index, options) for index in range(40)]
    assert {name for case in written for name in case.operators} == {"cumsum"}
    assert not any("torch.float16" in case.source for case in written)
    assert any("torch.bfloat16" in case.source for case in written)


def test_it_goes_with_no_other_feature():
    with pytest.raises(OptionsError, match="cases of its own"):
        validate(GeneratorOptions(enable=("sweep", "hooks")))
