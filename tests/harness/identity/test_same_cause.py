"""A case is filed under a known cause only where experiments show the same function and the same trigger."""

import dataclasses

import pytest

from torchtrip.harness.identity.key import Key
from torchtrip.harness.identity.same_cause import Evidence, is_way_into
from torchtrip.oracles.types.verdicts import Kind

TRANSLATION = ("onnx", "translation", "aten.softmax.int")
PATTERN = ("compile", "inductor", "pattern", "folding.folded")
PASS = ("freeze", "_fold_batch_norm")
LOWERING = ("compile", "inductor", "lowering", "add")


def wrong(culprit, cause, how=()):
    return Evidence(Key("path", culprit, Kind.VALUE, how=how), tuple(cause.split()))


def error(cause, frame="pkg.shapes:check", message="Error: the axis is out of range", culprit=("xla",)):
    return Evidence(Key("path", culprit, Kind.EXCEPTION, message), tuple(cause.split()), frame)


@pytest.mark.parametrize(
    ("new", "known"),
    [
        (wrong(TRANSLATION, "data:float64 softmin"), wrong(TRANSLATION, "data:float64 softmax")),
        (error("argmax data:0-d"), error("data:0-d sum")),
        (error("cond py:in-place scatter tensor"), error("cond tensor")),
    ],
)
def test_other_operators_may_lead_to_one_function_with_one_trigger(new, known):
    assert is_way_into(new, known)
    unreduced = dataclasses.replace(new.key, unreduced="flaky")
    assert not is_way_into(dataclasses.replace(new, key=unreduced), known)


def on(path, evidence):
    return dataclasses.replace(evidence, key=dataclasses.replace(evidence.key, path=path))


def test_one_error_with_one_trigger_may_come_from_a_trace_or_a_script():
    known = on("script+freeze", error("conv2d data:float64", culprit=PASS))
    assert is_way_into(on("trace+freeze", error("conv1d data:float64", culprit=PASS[:1])), known)
    assert not is_way_into(on("trace+freeze", error("conv2d data:float64 data:0-d", culprit=PASS)), known)
    assert not is_way_into(on("trace+save+freeze", error("conv1d data:float64", culprit=PASS)), known)
    assert not is_way_into(
        on("trace+freeze", wrong(PASS, "conv2d")), on("script+freeze", wrong(PASS, "conv2d"))
    )


@pytest.mark.parametrize(
    ("new", "known"),
    [
        (wrong(TRANSLATION, "softmax"), wrong(TRANSLATION, "data:float64 softmax")),
        (wrong(TRANSLATION, "data:float64 data:nan softmax"), wrong(TRANSLATION, "data:float64 softmax")),
        (wrong(TRANSLATION, "softmin"), wrong(TRANSLATION, "softmax", how=("rare values",))),
        (wrong((*TRANSLATION[:2], "aten.exp"), "softmax"), wrong(TRANSLATION, "softmax")),
        (wrong(PATTERN, "conv2d div"), wrong(PATTERN, "conv2d")),
        (wrong(PASS, "batch_norm linear relu"), wrong(PASS, "batch_norm linear")),
        (wrong(LOWERING, "add argmax"), wrong(LOWERING, "add")),
        (error("erf"), error("pad")),
        (error("argmax data:empty"), error("data:0-d sum")),
        (error("argmax data:0-d", frame="pkg.other:check"), error("data:0-d sum")),
        (error("argmax data:0-d", frame=None), error("data:0-d sum", frame=None)),
        (error("argmax data:0-d", message="KeyError: _"), error("data:0-d sum", message="KeyError: _")),
        (
            error("data:0-d sum", culprit=(*TRANSLATION[:2], "aten.sum")),
            error("data:0-d sum", culprit=TRANSLATION),
        ),
        (error("erf"), error("any:operator")),
    ],
)
def test_likeness_is_no_evidence(new, known):
    assert not is_way_into(new, known)


def test_a_cause_that_needs_only_indexing_takes_in_no_other():
    assert not is_way_into(error("data:0-d getitem topk"), error("getitem"))
