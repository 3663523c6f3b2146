"""A language model is taken with its cache as it is, and is fed its own cache for some steps."""

import importlib
import re

import pytest
import torch

import torchtrip
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate import call_source
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.types import names
from torchtrip.oracles.types.settings import GateOptions


class Mixer(torch.nn.Module):
    """Traced, it is off by `error` once it reads more than `window` positions."""

    def __init__(self, window, error):
        super().__init__()
        self.window, self.error = window, error

    def forward(self, x):
        is_long = torch.ones_like(x[0, :, 0]).sum() > self.window
        return x.mean(1, keepdim=True) * (1 + (self.error * is_long if torch.jit.is_tracing() else 0))


class Decoder(torch.nn.Module):
    def __init__(self, window=99, error=0.1):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.mix, self.head = (
            torch.nn.Embedding(30, 8),
            Mixer(window, error),
            torch.nn.Linear(8, 30),
        )

    def forward(self, tokens, mask, past):
        mixed = self.mix(torch.cat([past[0], new := self.embed(tokens)], 1) * mask[..., None])
        return self.head(mixed + new), [torch.cat([past[0], mixed + new], 1)]


def generated(model, **settings):
    inputs = torch.tensor([[3], [4]]), torch.ones(2, 4).long(), [torch.linspace(-1, 1, 48).view(2, 3, 8)]
    with torch.no_grad():
        return torchtrip.check(
            model, inputs, **{"paths": "trace", "vary": False, "generate": 10, **settings}
        )[0]


def test_the_first_step_that_diverges_is_named_with_its_layer():
    assert "10 steps of generation" in generated(Decoder()).detail
    result = generated(Decoder(window=9))
    assert result.detail.startswith("step 6 of generation, output[0]") and result.mismatch.module == "mix"


def test_a_tolerance_holds_for_what_the_steps_add_up_to():
    model = Decoder(window=0, error=0.01)
    first = generated(model, generate=0, atol=1).errors.absolute
    assert generated(model, generate=0, atol=1.2 * first).verdict == "pass"
    assert (
        "of generation" in (result := generated(model, generate=40, atol=1.2 * first)).detail and result.kind
    )


def test_a_model_with_no_cache_cannot_generate():
    with pytest.raises(ValueError, match="a filled cache"):
        torchtrip.check(torch.nn.Embedding(5, 4), torch.ones(2, 3).long(), paths="trace", generate=2)


@pytest.mark.parametrize(
    "spellings",
    [
        (
            "present.3.key",
            "past_key_values.3.key",
            "cache[3]['key']",
            "['past_key_values'].layers[3].keys",
            "past[3][0]",
        ),
        ("present.0.encoder.value", "['cache'].cross_attention_cache.layers[0].values"),
    ],
)
def test_the_names_of_one_tensor_of_a_cache_mean_the_same_and_no_other(spellings):
    (meaning,) = set(map(names.meaning, spellings))
    assert meaning not in map(names.meaning, ("present.3.value", "present.0.decoder.value", "present.30.key"))


LLAMA = """\
import torch
import transformers


def get_model():
    sizes = dict(vocab_size=50, hidden_size=16, intermediate_size=16, num_hidden_layers=1)
    heads = dict(num_attention_heads=2, num_key_value_heads=1)
    torch.manual_seed(0)
    return transformers.MistralForCausalLM(transformers.MistralConfig(**sizes, **heads, sliding_window=None))


def get_calls():
    ids = torch.arange(12).view(2, 6)
    with torch.no_grad():
        cache = get_model()(ids[:, :4]).past_key_values
    new = ids[:, 4:].clone()
    return [((), {"input_ids": new, "attention_mask": torch.ones_like(ids), "past_key_values": cache})]


DYNAMIC_DIMS = {"input_ids": [0, 1], "attention_mask": [0, 1], "past_key_values": [0, 2]}
NO_GRAD, GENERATE = True, 4
"""


def on_llama(path, text=LLAMA, variations=None, is_file=False):
    pytest.importorskip("transformers")
    with load_case(text) as case:
        gate = Gate(case, GateOptions(variations=variations))
        return gate.run_artifact(path) if is_file else gate.run(path)


@pytest.mark.slow
def test_a_hugging_face_cache_is_exported_and_fed_back():
    result = on_llama("export")
    assert result.verdict == "pass" and "4 steps" in result.detail, result
    assert re.search(r"past_key_values of size \[1 to 129, 1, \d to 129, 8]", " ".join(result.tried))


@pytest.mark.slow
def test_a_full_sliding_window_is_no_pass():
    result = on_llama("compile:backend=eager:fullgraph=true", LLAMA.replace("window=None", "window=9"), ())
    assert result.rule == "unjudged" and "step 3" in result.detail, result


@pytest.mark.slow
def test_a_case_with_a_cache_is_written_to_stand_alone():
    pytest.importorskip("transformers")
    with load_case(LLAMA) as case:
        ending = call_source.calls_source(Gate(case, GateOptions(variations=())).reference.case)
    with load_case(LLAMA + ending) as case:
        (call,) = case.calls()
        assert (
            "import torchtrip" not in ending
            and "from torchtrip" not in ending
            and case.model()(**call.kwargs)["logits"].shape == (2, 2, 50)
        )


class AsOptimum(torch.nn.Module):
    """It has the values before the keys, so that positions would pair them wrongly."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, value, key, attention_mask):
        cache = importlib.import_module("transformers").DynamicCache([(key, value)])
        logits = self.model(input_ids, attention_mask, past_key_values=cache).logits
        return logits, cache.layers[0].values, cache.layers[0].keys


@pytest.mark.slow
def test_a_file_is_matched_by_optimums_names_or_by_the_cases(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("transformers")
    with load_case(LLAMA) as case:
        given, model = case.calls()[0].kwargs, AsOptimum(case.model()).eval()
    layer, auto = given["past_key_values"].layers[0], torch.export.Dim.AUTO
    torch.onnx.export(
        model,
        (given["input_ids"], layer.values, layer.keys, given["attention_mask"]),
        file := str(tmp_path / "m.onnx"),
        input_names=["input_ids", "past_key_values.0.value", "past_key_values.0.key", "attention_mask"],
        output_names=["logits", "present.0.value", "present.0.key"],
        dynamic_shapes=[{1: auto}, {2: auto}, {2: auto}, {1: auto}],
        dynamo=True,
        verbose=False,
    )
    result = on_llama(file, variations=(), is_file=True)
    assert (result.verdict, result.notes) == ("pass", ()) and "4 steps" in result.detail, result
    onnx.save(onnx.compose.add_prefix(onnx.load(file), "my_"), file)
    assert on_llama(file, variations=(), is_file=True).verdict != "pass"
    assert on_llama(file, LLAMA + 'FILE_NAMES = {"my_*": "*"}', (), is_file=True).verdict == "pass"
    assert on_llama(file, LLAMA + 'FILE_NAMES = {"my_*": "x*"}', (), is_file=True).rule == "artifact-misfit"
