import sys

import pytest

from torchtrip.oracles.diagnose import reach
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.stages.registry import why_unavailable

CORE_ATEN, DECOMPOSITIONS = "Core ATen operators", "decompositions"
LOWERINGS, PATTERNS = "Inductor lowerings", "Inductor patterns"
TRANSLATIONS, REWRITES = "ONNX translations", "ONNX rewrite rules"

SOURCE = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        y = torch.nn.functional.silu(x).permute(1, 0).permute(1, 0)
        return torch.cos(y) * len([x, y])
def get_inputs():
    return [torch.randn(3, 4)]
"""


def recorded(path):
    if reason := why_unavailable(path):
        pytest.skip(reason)
    # Listing the tables first must not change what the run does.
    reach.universe(path)
    with reach.recording(path) as reached:
        assert judge_source(SOURCE, path).verdict == "pass"
    return {kind: reached[kind] & names for kind, names in reach.universe(path).items()}


def test_decompose_notes_what_went_in_and_what_came_out():
    reached = recorded("export+decompose")
    assert reached[CORE_ATEN] >= {"aten.cos.default", "aten.sigmoid.default"}
    assert "aten.sin.default" in reach.universe("export+decompose")[CORE_ATEN] - reached[CORE_ATEN]
    assert "aten.silu.default" in reached[DECOMPOSITIONS]


def test_nothing_is_noted_once_the_recording_has_ended():
    with reach.recording("export+decompose") as reached:
        pass
    judge_source(SOURCE, "export+decompose")
    assert not any(reached.values())


@pytest.mark.slow
def test_onnx_notes_its_translations_and_rewrites():
    reached = recorded("export+onnx")
    assert "aten.cos.default" in reached[TRANSLATIONS]
    assert "TransposeTranspose" in reached[REWRITES]


@pytest.mark.slow
def test_inductor_notes_the_programs_operators_and_not_those_of_its_own_patterns():
    reached = recorded("compile")
    assert "aten.cos.default" in reached[LOWERINGS]
    assert "joint_graph.pointless_permute_pair: permute(permute(arg, perm1), perm2)" in reached[PATTERNS]
    assert "_sfdp_pattern_1_training" in reach.universe("compile")[PATTERNS]
    assert "aten.bmm.default" not in reached[CORE_ATEN]


def test_a_path_without_tables_imports_nothing():
    before = set(sys.modules)
    with reach.recording("trace+save") as reached:
        assert (reached, reach.universe("trace+save")) == ({}, {})
    assert not {name for name in set(sys.modules) - before if name.startswith(("torch.", "onnx"))}


def test_the_gaps_are_counted_once_in_a_process():
    cos = {CORE_ATEN: {"aten.cos.default", "no such operator"}}
    first, second = (reach.counts("export+save+decompose", cos) for _ in range(2))
    assert second == {f"{CORE_ATEN}: aten.cos.default": 1}
    assert (sum(first.values()), first[f"{CORE_ATEN}: aten.sin.default"]) == (1, 0)
