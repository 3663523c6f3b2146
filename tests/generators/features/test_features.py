import contextlib
import functools

import pytest

from torchtrip.generators.assembly import write_case
from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.feature import FEATURES
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.generate import generate
from torchtrip.oracles.run.judge import judge_source

TRIES = 16
# A trait shows only where some statement consults it.
CONTEXT = {
    "break": ("for",),
    "value-branches": ("if",),
    "early-return": ("shared-modules",),
    "scalar-inputs": ("arithmetic",),
    "augmented-assignment": ("in-place",),
    "input-writes": ("in-place",),
    "channels-last": ("fusions",),
    "keyword-only": ("defaults",),
    "sizes-0-and-1": ("new-sizes",),
}

# Only these paths ask for the features that have their tag.
OWN_PATHS = {"fuser": "script+nnc", "delegate": "export+xnnpack"}
COMPILE = "compile:backend=eager"


def is_for_compile(name):
    return bool(FEATURES[name].only & {"compile", "dynamo"})


@functools.cache
def first_tries(name):
    """The cases that came of one try each, with the feature on."""
    own = [path for tag, path in OWN_PATHS.items() if tag in FEATURES[name].only]
    paths = ("script", "trace", "export", "export-strict", *own, *[COMPILE] * is_for_compile(name))
    # A container's elements keep their sizes in every call.
    disable = ("new-sizes",) * (name == "container-inputs")
    options, cases = GeneratorOptions(paths, enable=(name, *CONTEXT.get(name, ())), disable=disable), []
    for index in range(TRIES):
        with contextlib.suppress(Reject):
            cases.append(write_case(SeededChooser(0, index), options))
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("name", FEATURES)
def test_an_enabled_feature_is_reached(name):
    reached = sum(name in case.features for case in first_tries(name))
    assert reached >= (0.7 * TRIES if FEATURES[name].build else 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_rarely_makes_a_case_invalid(name):
    assert len(first_tries(name)) >= 0.8 * TRIES


@pytest.mark.slow
def test_every_feature_is_reached_unasked():
    own = (
        generate(0, index, GeneratorOptions((path,))) for path in OWN_PATHS.values() for index in range(10)
    )
    missing = set(FEATURES) - {
        name for case in own for name in {*case.features} & {*FEATURES} if FEATURES[name].only & {*OWN_PATHS}
    }
    for index in range(3000):
        if missing:
            # Each backend favours features of its own.
            choices = [(COMPILE,), ("compile",)] if any(map(is_for_compile, missing)) else [(), ("export",)]
            paths = choices[index % 2]
            missing -= {*generate(0, index, GeneratorOptions(paths)).features}
    assert not missing


@pytest.mark.parametrize("path", ["trace", "script"])
def test_most_cases_suit_their_path(path):
    # A division of ints by zero kills the process in TorchScript, and only later calls can have one.
    options = GeneratorOptions(paths=(path,), disable=("scalar-inputs", "new-sizes"))
    results = [judge_source(generate(0, index, options).source, path) for index in range(30)]
    assert sum(result.compared for result in results) >= 0.8 * len(results)
