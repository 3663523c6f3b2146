import re

import pytest
import torch

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.journal import Journal, Reject
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import forms, fragments, library, operator_table
from torchtrip.generators.emit import spelling
from torchtrip.generators.emit.holes import SIMPLE, Holes
from torchtrip.generators.generate import generate
from torchtrip.generators.program import memory


def test_a_form_expands_to_each_alternative():
    texts = {forms.expand("f($x{|, {a|$n}})", SeededChooser(0, i), str.upper) for i in range(40)}
    assert texts == {"f(X)", "f(X, a)", "f(X, N)"}


def test_alternatives_nest_continue_and_choose_alike_under_one_label():
    texts = {forms.expand("{1?a|b}{1?A|B} {x\n  |{y|z}}", SeededChooser(0, n)) for n in range(60)}
    assert texts == {f"{pair} {last}" for pair in ("aA", "bB") for last in "xyz"}


def test_pythons_own_braces_and_bars_stay():
    assert forms.fill("{$k: {1, ${new:n,L}}} | {}", str.upper) == "{K: {1, NEW:N,L}} | {}"


def test_every_hole_of_every_template_has_a_filler():
    templates = [template for templates in library.by_name().values() for template in templates]
    holes = {
        hole
        for template in templates
        for hole in re.findall(r"\$\{?([A-Za-z_]+)", template.form + template.call)
    }
    assert {hole for hole in holes if not hasattr(Holes, hole)} - set(SIMPLE) == {"x", "layer"}


def test_every_written_operator_and_layer_can_be_called():
    written = {template.name for _, templates in operator_table.GROUPS.values() for template in templates}
    for name in sorted({*written, *library.layer_names()}):
        assert generate(0, 0, GeneratorOptions(ops=1, only_ops=(name,))).operators == (name,)


@pytest.mark.parametrize(
    ("left", "operator", "right", "text"),
    [
        ("x", "mul", "-2", "x * -2"),
        ("-2", "pow", "x", "(-2) ** x"),
        ("x % 3", "mul", "f(a, b)", "(x % 3) * f(a, b)"),
    ],
)
def test_symbols_keep_the_meaning_of_the_call(left, operator, right, text):
    assert spelling.infix(left, operator, right) == text


def test_overlap_is_seen():
    base = torch.zeros(4, 6)
    assert not any(map(memory.overlaps_itself, (base, base.t(), base[::2, 1::3], base.unfold(1, 2, 2))))
    assert all(map(memory.overlaps_itself, (base[:1].expand(3, 6), base.unfold(1, 3, 1))))
    assert memory.shares(base[2:], [base[:1]])
    assert not memory.shares(base.clone(), [base])


def test_a_rejected_try_leaves_no_trace():
    journal, items = Journal(), ["kept"]

    def build():
        journal.append(items, "dropped")
        raise Reject

    assert not journal.attempt(build, tries=3)
    assert items == ["kept"]


@pytest.mark.parametrize("text", ["f'{print()}'", "'a' + b", "b'a'", "'a'\nimport os"])
def test_only_a_plain_string_is_admitted_as_one(text):
    assert not fragments.is_string(text)
