import dataclasses
from pathlib import Path

import pytest

from torchtrip.harness.corpus.lookalikes import similar
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import Key, key_of
from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.triage.known_entries import lookup_keys
from torchtrip.oracles.types.mismatch import Elements, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind

FLOATS = Value("tensor", dtype="float32", shape=(2,))
TEXT = Value("str")
SIZES = "RuntimeError: The size of tensor a must match the size of tensor b"


def key(*cause, path="xla", kind=Kind.VALUE, message="", actual=FLOATS, relative=1.0, **experiments):
    expected = TEXT if actual is TEXT else FLOATS
    elements = Elements(1, 2, (0,), "1", "2", 1.0, relative)
    mismatch = Mismatch(kind, "xla", Phase.CALL, expected=expected, actual=actual, elements=elements)
    return key_of(path, Symptom("xla", kind, message), mismatch, cause, **experiments)


def test_each_thing_that_tells_bugs_apart_changes_the_key_its_signature_and_its_folder():
    keys = [
        key("gelu"),
        key("data:float64", "gelu"),
        key("gelu", relative=1e-7),
        key("gelu", rare_values=True),
        key("py:in-place", source="x.add_(1)"),
        key("py:in-place", source="[x][0].add_(1)"),
        key("py:try", "py:type", source="[x][False]"),
        key("py:try", "py:type", source="[x][None]"),
        key("py:try", calls=("format",)),
        key("py:try", calls=("hash",)),
        key("any:arithmetic", actual=TEXT, source="x + 1, 'a' in 'abc'"),
        key("any:arithmetic", actual=TEXT, source="x + 1, x.device.type"),
        key("gelu", passes=("fuse",)),
        key("gelu", path="xla:mode=fast"),
        key("gelu", kind=Kind.DTYPE, actual=dataclasses.replace(FLOATS, dtype="int32")),
        key("gelu", kind=Kind.DTYPE, actual=dataclasses.replace(FLOATS, dtype="float64")),
        key("gelu", kind=Kind.EXCEPTION, message=SIZES),
        key("pad", kind=Kind.EXCEPTION, message=SIZES),
        key("pad", "py:bool-scalar", kind=Kind.EXCEPTION, message=SIZES),
        key("data:uint32", kind=Kind.EXCEPTION, message="KeyError: TYPE"),
        key("data:complex64", kind=Kind.EXCEPTION, message="KeyError: TYPE"),
    ]
    assert len({k.signature() for k in keys}) == len({k.folder_name() for k in keys}) == len(keys)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (key("mul", kind=Kind.MUTATION), key("mul")),
        tuple(key(name, "py:enum", kind=Kind.EXCEPTION, message=SIZES) for name in ("eq", "ne")),
        tuple(key("any:arithmetic", source=source) for source in ("x + 0", "x - 0")),
        tuple(key("any:arithmetic", actual=TEXT, calls=("hex",), source=s) for s in ("hex(1)", "hex(2)")),
        tuple(key("pad", kind=Kind.EXCEPTION, message=SIZES, calls=calls) for calls in ((), ("append",))),
        (key("mul", path="xla:a=1:b=2"), key("mul", path="xla:b=2:a=1")),
        (
            key("data:int8", "pad", kind=Kind.EXCEPTION, message=SIZES),
            key("pad", kind=Kind.EXCEPTION, message=SIZES),
        ),
    ],
)
def test_what_does_not_tell_bugs_apart_leaves_the_key(one, other):
    assert one == other


def test_similarity_points_to_the_same_operator_and_not_to_any_entry_of_the_stage(entry):
    shipped = Corpus(Path(__file__).parents[3] / "corpus").entries.values()
    assert similar(entry(key=key("gelu")), shipped)[0].id.startswith("xla-value-gelu")
    assert not similar(entry(key=key("hardshrink")), shipped)


def test_failures_of_one_kernel_are_alike_whatever_calls_it(entry):
    def through(caller, kernel):
        return entry(id=caller, key=key(caller, passes=("translation", kernel)))

    assert similar(through("logspace", "aten.copy"), [through("copy", "aten.copy")])
    assert not similar(through("logspace", "aten.copy"), [through("amin", "aten.amin")])


@pytest.mark.parametrize(("part", "is_alike"), [("inductor", True), ("dynamo", False)])
def test_another_symptom_of_one_operator_is_alike_only_in_the_same_part(entry, part, is_alike):
    raised = entry(id="raised", key=key("round", kind=Kind.EXCEPTION, message=SIZES, passes=(part,)))
    assert bool(similar(entry(id="wrong", key=key("round", passes=("inductor",))), [raised])) is is_alike


def test_one_lowering_of_inductor_does_not_make_failures_alike(entry):
    one, other = (
        entry(id=name, key=key(name, passes=("inductor", "lowering", "add"))) for name in ("argmax", "gelu")
    )
    assert not similar(one, [other])


def test_an_entry_that_the_last_release_blamed_on_the_translation_stays_known():
    def key(part, *needs):
        return Key("export+onnx", ("onnx", part, "aten.atan2.default"), Kind.VALUE, needs=needs)

    assert key("translation", "atan2", "data:nan") in lookup_keys(
        [key("onnxruntime kernel", "atan2", "data:nan")]
    )
    assert key("translation", "atan2") not in lookup_keys([key("onnxruntime kernel", "atan2")])
