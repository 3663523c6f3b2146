"""Models whose layers are built by a loop or by a library, and failures that need particular weights."""

import pytest

from torchtrip.harness.reducer import needs, reduce, size
from torchtrip.oracles.eager.case import load_case

LAYERS = ["torch.nn.Linear(8, 8)", "torch.nn.LayerNorm(8)", "torch.nn.Tanh()", "torch.nn.Linear(8, 8)"] * 5
LAYERS[13] = "torch.nn.Softplus()"
INPUTS = "\ndef get_inputs():\n    return [torch.randn(4, 8)]\n"
NETWORKS = {
    "attributes": {
        "init": "\n".join(f"self.layer{i} = {layer}" for i, layer in enumerate(LAYERS)),
        "body": "\n".join([*(f"x = self.layer{i}(x)" for i in range(20)), "return x"]),
    },
    "sequential": {
        "init": f"self.net = torch.nn.Sequential({', '.join(LAYERS)})",
        "body": "return self.net(x)",
    },
    "loop": {
        "init": """
            self.layers = torch.nn.ModuleList()
            for i in range(20):
                self.layers.append(torch.nn.Softplus() if i == 13 else torch.nn.Linear(8, 8))
        """,
        "body": "for layer in self.layers:\n    x = x + layer(x)\nreturn x",
    },
}


@pytest.mark.parametrize("network", NETWORKS)
def test_twenty_layers_reduce_to_the_faulty_one(network, case, faulty, recorder):
    source = case(**NETWORKS[network], inputs="torch.randn(4, 8)")
    result = reduce(source, faulty("softplus"), recorder)
    assert needs(result.source) == {"softplus"}
    assert size(result.source).statements == 9
    assert result.attempts < 40


def test_a_pair_of_layers_is_found_in_a_built_network(faulty, recorder):
    source = (
        f"import torch\n\ndef get_model():\n    return torch.nn.Sequential({', '.join(LAYERS)})\n{INPUTS}"
    )
    after_linear = faulty("softplus", lambda args, _: "Addmm" in str(args[0].grad_fn))
    assert needs(reduce(source, after_linear, recorder).source) - {"py:sequential"} == {"linear", "softplus"}


def test_weights_are_pinned_before_the_layers_that_drew_first_go(case, faulty, recorder):
    source = case(
        "return self.c(self.b(self.a(x)))",
        init="\n".join(f"self.{name} = torch.nn.Linear(4, 4)" for name in "abc"),
    )
    with load_case(source) as loaded:
        culprit = loaded.model().c.weight[0, 0].item()
    backend = faulty("linear", lambda args, _: (args[1] == culprit).any())
    result = reduce(source, backend, recorder).source
    assert backend(result)
    assert size(result).operators == 1


def test_a_torch_network_is_entered(faulty, recorder):
    layer = (
        "torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, activation=torch.nn.functional.gelu)"
    )
    source = f"import torch\n\ndef get_model():\n    return torch.nn.TransformerEncoder({layer}, 3)\n{INPUTS}"
    assert needs(reduce(source, faulty("layer_norm"), recorder).source) == {"layer_norm"}


@pytest.mark.slow
def test_a_transformers_network_reduces_to_the_failing_submodule(faulty, recorder):
    pytest.importorskip("transformers")
    source = """
import torch
from transformers import BertConfig, BertModel

WIDTHS = {"hidden_size": 16, "intermediate_size": 24}

def get_model():
    return BertModel(BertConfig(vocab_size=50, num_hidden_layers=2, num_attention_heads=2, **WIDTHS))

def get_calls():
    return [((), {"input_ids": torch.randint(0, 50, (2, n))}) for n in (5, 7)]
"""
    widening = faulty("linear", lambda args, _: args[1].shape[0] > args[1].shape[1])
    result = reduce(source, widening, recorder).source
    assert "transformers" not in result
    assert needs(result) == {"linear"}
