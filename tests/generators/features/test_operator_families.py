import functools

import pytest
import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import block_table, library, pattern_table
from torchtrip.generators.emit import patterns
from torchtrip.generators.generate import generate
from torchtrip.generators.program.policy import CORNERS, draw_policy
from torchtrip.generators.program.program import Owner, Program
from torchtrip.generators.program.scope import Scope
from torchtrip.oracles.eager.case import load_case

PATTERNS = [
    pattern
    for module in (pattern_table, block_table)
    for name, table in vars(module).items()
    if name.isupper() and isinstance(table, list)
    for pattern in table
]


@functools.cache
def sample(path, count=120, **aim):
    return [
        generate(0, index, GeneratorOptions((path,), disable=("sweep",), **aim)) for index in range(count)
    ]


def test_every_pattern_is_mostly_valid_and_counts_known_operators():
    options = GeneratorOptions(("compile",), enable=("ordinary",), disable=("new-sizes", "integers"))
    known = {*library.operator_names(), *library.layer_names()}
    for pattern in PATTERNS:
        written = 0
        for index in range(8):
            chooser = SeededChooser(0, index)
            scope = Scope(Program(chooser, draw_policy(chooser, options), 1), Owner("Model"))
            with sandbox.isolated():
                written += scope.journal.attempt(functools.partial(patterns.write, scope, pattern))
            assert {*scope.program.operators} <= known
        assert written >= 2, pattern.steps


def test_most_programs_are_ordinary_and_the_corners_are_still_met():
    cases = sample("export+decompose", 300)
    assert 0.55 < sum(CORNERS.isdisjoint(case.features) for case in cases) / len(cases) < 0.85
    assert len(CORNERS & {name for case in cases for name in case.features}) > len(CORNERS) / 2


def test_a_corner_that_is_asked_for_is_not_made_ordinary():
    cases = sample("export", 30, enable=("half",))
    assert any("half" in case.features for case in cases)
    assert not any("ordinary" in case.features for case in cases)


@pytest.mark.parametrize("path", ["export+onnx", "export+executorch"])
def test_portable_runtimes_are_given_half_and_channels_last(path):
    assert {"half", "channels-last"} <= {name for case in sample(path) for name in case.features}


def test_vector_sizes_have_tails_and_whole_vectors():
    sizes = set()
    for case in sample("compile", 40, enable=("vector-sizes",)):
        with load_case(case.source) as loaded:
            sizes |= {size for x in loaded.calls()[0].args if torch.is_tensor(x) for size in x.shape}
    assert {size % 8 for size in sizes if size >= 16} >= {0, 1, 3}
