"""Programs as people train and deploy, and the share of cases that test the five properties."""

import re

import pytest
import torch

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate
from torchtrip.harness.reducer import needs
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import control_flow
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run import batch_source
from torchtrip.oracles.run.judge import judge_source


def sources(feature, count=12, path="compile:backend=aot_eager"):
    # It has no derivative.
    options = GeneratorOptions((path,), enable=(feature,), ops=3, disable=("sweep", "floor_divide"))
    cases = (generate(0, index, options) for index in range(count))
    return [case.source for case in cases if feature in case.features]


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("vmap", r"torch\.func\.vmap\("),
        ("derivatives", r"torch\.func\.grad\("),
        ("checkpointing", r"checkpoint\("),
        ("caller-modes", r"recursive=False"),
        ("dropout", r"F\.dropout\(\w+, 0\.\d\)"),
        ("optimizers", r"optimizer\.step\(\)"),
        ("parametrizations", r"weight_norm\("),
        ("changing-hooks", r"before_call[\s\S]*register_\w+_hook"),
        ("buffer-updates", r"\* \(?self\.state\b[\s\S]*\n +self\.state\b"),
        ("shifts", r"_\(.*\.(roll|flip)\("),
        ("dynamic-offsets", r"store\(rows, part\)"),
    ],
)
def test_a_kind_is_written_and_runs_without_the_generators_stand_ins(feature, text):
    written = [source for source in sources(feature) if re.search(text, source)]
    with load_case(min(written, key=len)) as case:
        first = Reference(case).runs[0]
    assert not first.error and not first.backward_error


def test_optimizers_and_their_options_come_from_torch():
    calls = [re.search(r"torch\.optim\.(\w+)\((.*)", source) for source in sources("optimizers", 30)]
    assert f"class:{calls[0][1]}" in needs(calls[0].string)
    assert len({call[1] for call in calls}) > 6
    assert {"maximize", "foreach", "weight_decay"} <= {
        name for c in calls for name in re.findall(r"(\w+)=", c[2])
    }


def test_custom_operators_of_one_name_stay_apart_in_a_batch():
    adding, copying = (
        next(s for s in sources("dynamic-offsets") if f"out.{name}(t)" in s) for name in ("add_", "copy_")
    )
    with load_case(adding) as first, load_case(copying) as second:
        joined = batch_source.join([adding, copying], [first, second])
    own, other, both = (set(re.findall(r"::store\w*", text)) for text in (adding, copying, joined))
    assert own & other and len(both) == len(own) + len(other)


@pytest.mark.slow
def test_plain_flex_attention_is_torchs():
    query, key = torch.randn(2, 4, 5, 16), torch.randn(2, 2, 7, 16)

    def attend(flex):
        mask = flex.create_block_mask(lambda batch, head, row, column: row > column, 2, 4, 5, 7, device="cpu")
        return flex.flex_attention(
            query, key, key.cos(), lambda score, b, h, r, c: score * h + r - 2 * c, mask, enable_gqa=True
        )

    torch.testing.assert_close(attend(control_flow), attend(pytest.importorskip(control_flow.FLEX_ATTENTION)))


@pytest.mark.parametrize(
    ("path", "feature"),
    [("trace", "var-kwargs"), ("script+freeze", "interface-forks"), ("script+lite", "nested-errors")],
)
def test_a_path_keeps_testing_its_property_beside_known_bugs(path, feature):
    options = GeneratorOptions((path,), avoid=(feature,))
    assert sum(feature in generate(0, index, options).features for index in range(60)) >= 3


def test_a_case_whose_every_call_raises_does_not_pass():
    source = "import torch\nModel = lambda: torch.nn.Linear(2, 2)\nget_inputs = lambda: [torch.ones(3)]"
    assert judge_source(source, "compile:backend=eager").verdict in ("unsupported", "invalid")
