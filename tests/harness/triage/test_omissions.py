"""A title says what a path leaves out only where that gives the very result."""

import ast
import dataclasses

import pytest

from torchtrip.harness.identity.key import Key
from torchtrip.harness.triage.failure import Failure
from torchtrip.harness.triage.omissions import omission
from torchtrip.harness.triage.titles import title
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Elements, Mismatch, Phase, Value
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.verdicts import Kind, Rank

SOURCE = """import torch

class Model(torch.nn.Module):
    def forward(self, x):
        a = x.clone()
        a[0] = 5
        return a.add(x, alpha=2)

def get_inputs():
    return [torch.tensor([1.0, 2.0])]
"""
KEY = Key("trace", ("trace",), Kind.VALUE, needs=("add",))


def giving(first, second):
    right = Value("tensor", ("7", "6"), "float32", (2,))
    error = abs(7 - float(first))
    worst = Elements(1, 2, (0,), "7", first, error, error / 7)
    given = dataclasses.replace(right, preview=(first, second))
    mismatch = Mismatch(Kind.VALUE, "trace", Phase.CALL, 0, ("output",), (), right, given, worst)
    return Failure(Input(SOURCE), words.finding("trace", mismatch, Rank.WRONG_RESULT))


@pytest.mark.parametrize(
    ("result", "part", "told"),
    [
        (("6", "4"), "alpha=2", "ignores `alpha`, and returns 6 instead of 7"),
        (("3", "6"), "a[0] = 5", "ignores `a[0] = 5`, and returns 3 instead of 7"),
    ],
)
def test_what_is_left_out_is_named(executor, result, part, told):
    failure = giving(*result)
    found = omission(executor, failure, KEY)
    assert ast.unparse(found) == part
    assert title("trace", ("trace",), failure.mismatch, ("add",), SOURCE, (), found).endswith(told)


@pytest.mark.parametrize("result", [("6", "5"), ("3.1", "6"), ("nan", "6")])
def test_a_result_that_only_resembles_it_names_nothing(executor, result):
    assert omission(executor, giving(*result), KEY) is None


def test_an_agreement_that_needs_an_infinity_names_nothing(executor):
    assert omission(executor, giving("6", "4"), dataclasses.replace(KEY, needs=("add", "data:inf"))) is None


APPENDING = """import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.items = items = [1]
        class Box:
            def fill(this):
                items.append(2)
        self.box = Box()

    def forward(self):
        self.box.fill()
        return list(self.items)

def get_inputs():
    return []
"""


@pytest.mark.slow
def test_a_lost_append_is_named_in_a_model_of_plain_python(executor):
    lists = Value("list", length=2), Value("list", length=1)
    mismatch = Mismatch(Kind.STRUCTURE, "compile", Phase.CALL, 0, ("output",), (), *lists)
    failure = Failure(Input(APPENDING), words.finding("compile:backend=eager", mismatch, Rank.WRONG_RESULT))
    found = omission(executor, failure, dataclasses.replace(KEY, kind=Kind.STRUCTURE))
    assert ast.unparse(found) == "items.append(2)"
