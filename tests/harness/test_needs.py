"""Each need is whole, and keeps the text that stored keys have."""

import pickle
from pathlib import Path

import pytest

from torchtrip.harness import needs
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reducer import features, removers

ROOT = Path(__file__).parents[2]


def test_each_need_has_a_phrase_and_a_remover_and_each_remover_has_a_need():
    every = [
        *needs.REGISTERED.values(),
        needs.option("padding"),
        needs.changing("type"),
        needs.compiler_setting("torch._inductor.config.dce"),
    ]
    assert all(need.phrase for need in every)
    assert {need.remover for need in every} == set(removers.REMOVERS)


def test_what_a_shipped_entry_needs_is_still_found_in_its_case():
    corpus = Corpus(ROOT / "corpus")
    reduced = [entry for entry in corpus.entries.values() if entry.mismatch and entry.key.needs]
    assert len(reduced) > 400
    for entry in reduced:
        stored = {text for text in entry.key.needs if needs.named(text).family != "any"}
        assert stored <= features.used(corpus.source(entry)), entry.id


@pytest.mark.parametrize(
    ("value", "found"),
    [
        (2**31, "py:large-int"),
        (-1e10, "py:large-float"),
        (float("inf"), "py:inf-scalar"),
        (-0.0, "py:negative-zero"),
    ],
)
def test_an_odd_number_has_one_need_and_a_plain_one_has_none(value, found):
    assert needs.of_number(value) == [found]
    assert not needs.of_number(type(value)(2))


def test_a_need_can_travel_to_a_cluster():
    need = needs.named("py:large-float")
    assert pickle.loads(pickle.dumps(need)) is need


def test_no_other_file_spells_a_need():
    files = [file for file in (ROOT / "harness").rglob("*.py") if file.name != "needs.py"]
    assert len(files) > 50
    assert not [
        file for file in files if any(f'"{kind}:' in file.read_text() for kind in ("py", "data", "any"))
    ]
