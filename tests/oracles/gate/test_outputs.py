"""Whatever a model returns is compared, or else named in a result that is no pass."""

import dataclasses
import functools

import numpy as np
import pytest
import torch

import torchtrip
from torchtrip.oracles.eager.case import Call, Case
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.types.settings import GateOptions


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Cache:
    def __init__(self, keys):
        self.keys, self.is_filled, self.layer_class = keys, True, Slotted


@dataclasses.dataclass
class Labelled:
    scores: torch.Tensor
    label: int


class Returning(torch.nn.Module):
    """With `is_wrong`, a converted one computes something else."""

    def __init__(self, wrap, is_wrong=False):
        super().__init__()
        self.wrap, self.is_wrong = wrap, is_wrong

    def forward(self, x):
        y = x + int(self.is_wrong and torch.compiler.is_compiling())
        return x + 1, self.wrap(y)


def result(wrap, path="compile:backend=eager", is_wrong=False, **settings):
    return torchtrip.check(Returning(wrap, is_wrong), torch.arange(4.0), paths=path, vary=False, **settings)[
        0
    ]


@pytest.mark.parametrize(
    "wrap",
    [
        Slotted,
        lambda x: iter([x, x]),
        torch.compiler.disable(lambda x: (y * 2 for y in (x, x))),
        lambda x: x.numpy()[::-1],
    ],
    ids=["slots", "iterator", "generator", "reversed array"],
)
def test_a_tensor_is_compared_wherever_it_is(wrap):
    assert (result(wrap).verdict, result(wrap, is_wrong=True).kind) == ("pass", "value")


@pytest.mark.parametrize("path", ["trace", "export"])
@pytest.mark.parametrize(
    "wrap", [lambda x: iter([x, [x * 2]]), Cache, lambda x: None], ids=["iterator", "cache", "none"]
)
def test_a_recorder_is_given_the_tensors_inside(wrap, path):
    assert result(wrap, path).verdict == "pass"


@pytest.mark.parametrize(
    ("wrap", "path", "place"),
    [
        (lambda x: lambda: x, "compile:backend=eager", "output[1]"),
        (lambda x: functools.partial(torch.add, x), "compile:backend=eager", "output[1]"),
        (lambda x: {x}, "compile:backend=eager", "output[1][0]"),
        (lambda x: 3, "trace", "output[1]"),
        (lambda x: Labelled(x, 3), "export", "output[1].label"),
    ],
    ids=["closure", "partial", "set", "int", "field"],
)
def test_what_is_not_compared_is_named_and_only_ignoring_it_passes(wrap, path, place):
    found = result(wrap, path)
    assert found.rule == "output-not-compared" and found.detail.endswith(place)
    assert result(wrap, path, ignore_outputs=place).verdict == "pass"


def test_an_equal_address_is_no_comparison():
    one = object()
    assert result(torch.compiler.disable(lambda x: one)).rule == "output-not-compared"


@pytest.mark.parametrize(
    "value",
    [
        np.add,
        np.arange(4)[::-1],
        np.array(["a"]),
        np.ones(2, ">f4"),
        range(3),
        torch.ones(2, dtype=torch.uint8).view(torch.bits8),
    ],
    ids=["ufunc", "reversed", "strings", "big-endian", "range", "bits8"],
)
def test_an_odd_value_is_compared(value):
    assert result(torch.compiler.disable(lambda x: value)).verdict == "pass"


class TwoHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return {"kept": x * self.weight, "debug": x * self.weight * (1 + torch.jit.is_tracing()), "count": 1}


def test_an_ignored_output_is_left_out_of_the_gradients_too():
    check = functools.partial(torchtrip.check, TwoHeads(), torch.rand(4), paths="trace")
    assert check(ignore_outputs="count")[0].kind == "value"
    (found,) = check(ignore_outputs=["count", "debug"])
    assert found.verdict == "pass" and found.tried[-1] == "the gradients of 1 parameter"


def test_many_views_of_one_memory_are_told_from_copies():
    def views(x):
        parts = list(x.repeat(500).unbind())
        return [*parts[:-1], parts[-1].clone()] if torch.jit.is_tracing() else parts

    found = torchtrip.check(Returning(lambda x: tuple(views(x))), torch.rand(4), paths="trace", vary=False)[0]
    assert (found.kind, found.mismatch.where) == ("aliasing", ("output", 1, 1999))


def test_the_output_that_a_flat_list_lacks_is_named():
    class Drops(torch.nn.Module):
        def forward(self, x):
            return x + 1, x * 2, -x, x * x

    code = "whole = model\nmodel = lambda x: (whole(x)[0], *whole(x)[2:])"
    stage = torchtrip.Stage("drops", "module", "module", code=code, loses=[torchtrip.Aspect.STRUCTURE])
    case = Case(Drops, lambda: [Call((torch.arange(4.0),), {})])
    found = Gate(case, GateOptions(variations=())).run_stages("drops", [stage])
    assert found.detail.endswith("it lacks output[1]"), found.detail
