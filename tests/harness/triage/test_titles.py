"""A title is the component, the statement and the outcome."""

import dataclasses
from pathlib import Path

import pytest

from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.identity.key import Key
from torchtrip.harness.triage.titles import title
from torchtrip.oracles.types.mismatch import Audit, Elements, Error, Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind, Rank

WRONG = Mismatch(
    Kind.VALUE, "", Phase.CALL, 0, ("output",), elements=Elements(1, 4, (0,), "7", "6", 1.0, 0.1)
)


def titled(cause, mismatch=WRONG, source="", path="export", culprit=("export",), how=(), **fields):
    key = Key(path, culprit, mismatch.kind, how=how)
    return title(
        Entry("", path, mismatch.kind, "", key, mismatch=mismatch, causes=(cause,), **fields), source
    )


def test_the_component_is_the_part_at_fault_with_the_options_that_it_needs():
    text = titled(("amin",), path="compile:backend=inductor:dynamic=true", culprit=("compile", "inductor"))
    assert text == "Inductor (dynamic=true): `amin` returns wrong values"
    assert titled(("amin",), path="export+mine", culprit=("mine",)) == "mine: `amin` returns wrong values"


@pytest.mark.parametrize(
    ("cause", "body", "statement"),
    [
        (("amin", "data:uint8"), "return x.amin(3)", "`amin` of uint8"),
        (("data:empty", "option:keepdim", "var"), "return x", "`var` of an empty tensor with `keepdim`"),
        (("conv2d", "data:requires-grad", "gelu"), "return x", "`conv2d` with `gelu` and requires_grad"),
        (("data:int64", "scatter"), "return x", "`scatter`"),
        (("data:int64", "floor_divide", "py:scalar-left"), "return -3 // x", "`-3 // x` of int64"),
        (("expand", "py:in-place"), "x.expand(2, -1).fill_(1)\nreturn x", "`x.expand(2, -1).fill_(1)`"),
        (("py:in-place", "sum"), "a = x.sum()\nreturn a.add_(1)", "`a = x.sum(); return a.add_(1)`"),
        (("add", "py:aliased-inputs"), "return x + x", "`x + x` with inputs that share memory"),
        (("py:buffer-rebind",), "self.state = x\nreturn x", "a model with an assignment to a buffer"),
        (("py:no-grad", "py:with"), "with torch.no_grad():\n    x = -x\nreturn x", "a model with no_grad"),
        (
            ("data:int8", "gelu", "softmax"),
            "return x.softmax(0).gelu()",
            "`softmax` followed by `gelu`, with int8,",
        ),
        (("gelu", "option:approximate"), "return x.gelu(approximate='tanh')", "`x.gelu(approximate='tanh')`"),
        (
            ("data:float64", "softmax"),
            "return x.softmax(0, dtype=torch.float64)",
            "`x.softmax(0, dtype=torch.float64)`",
        ),
        (("add",), "return x + len('`')", "`add`"),
        (("add",), "return x + 0.6614", "`add`"),
        (("pad",), "return F.pad(x, (-1, 0))", "`F.pad(x, (-1, 0))`"),
        (("data:bool", "masked_select"), "return x", "`masked_select`"),
        (("any:arithmetic", "data:bool"), "return self.f(x)", "arithmetic of bool"),
        ((), "return x", "a model"),
        (("gelu", "softmax"), "return x.softmax(0), x.gelu()", "`softmax` with `gelu`"),
        (
            ("gelu", "softmax"),
            "a = x.softmax(0)\nb = self.f(a)\nreturn b.gelu()",
            "`softmax` followed by `gelu`",
        ),
        (("gelu", "py:in-place"), "x[1:].mul_(2)\nreturn self.f(x).gelu()", "`mul_` followed by `gelu`"),
        (("gelu", "py:in-place"), "a = x.gelu()\na *= self.w\nreturn a", "`gelu` followed by `*=`"),
        (("gelu", "py:in-place"), "self.w.add_(2)\nreturn x.gelu()", "`gelu` with `add_`"),
        (("elu", "py:in-place"), "return torch.nn.functional.elu(self.w, inplace=True)", "in-place `elu`"),
        (("py:in-place", "setitem"), "x[1:] = self.w\nreturn x", "assignment to a slice"),
        (
            ("gelu", "option:approximate"),
            "return self.w.gelu(approximate='tanh')",
            "`gelu` with `approximate='tanh'`",
        ),
        (("option:alpha", "sub"), "return self.w.sub(x, alpha=-3)", "`sub` with `alpha`"),
    ],
)
def test_the_statement_names_what_the_failure_needs(model, cause, body, statement):
    assert titled(cause, source=model(body)) == f"torch.export: {statement} returns wrong values"


def differing(kind, expected, actual, **fields):
    return Mismatch(kind, "", Phase.CALL, 0, ("output",), expected=expected, actual=actual, **fields)


def wrong_element(expected, actual, kind=Kind.VALUE):
    return dataclasses.replace(WRONG, kind=kind, elements=Elements(1, 4, (0,), expected, actual, None, None))


def raising(headline, phase=Phase.CALL, kind=Kind.EXCEPTION):
    return Mismatch(kind, "", phase, error=Error("KeyError", headline))


@pytest.mark.parametrize(
    ("mismatch", "outcome"),
    [
        (dataclasses.replace(WRONG, call=1), "returns wrong values on a later call"),
        (dataclasses.replace(WRONG, right_runs=1), "returns wrong values when the call is repeated"),
        (dataclasses.replace(WRONG, kind=Kind.GRADIENT), "has a wrong gradient"),
        (
            dataclasses.replace(WRONG, kind=Kind.STATE, where=("buffer", "layer.count")),
            "leaves wrong values in a submodule's buffer",
        ),
        (
            differing(Kind.DTYPE, Value("tensor", dtype="uint8"), Value("tensor", dtype="bool")),
            "returns bool instead of uint8",
        ),
        (differing(Kind.STRUCTURE, Value("tensor"), Value("int")), "returns an int instead of a tensor"),
        (
            differing(Kind.ALIASING, None, Value("tensor", shares_memory=True), other=("input", 0)),
            "returns an alias of its input",
        ),
        (raising("'weight'", Phase.LOAD), "raises KeyError on loading: 'weight'"),
        (raising("size 17 in /home"), "raises KeyError"),
        (raising("(pad[0] >= 0): it is negative"), "raises KeyError: it is negative"),
        (raising("The kernel is not usable! Try 3 more."), "raises KeyError: The kernel is not usable"),
        (raising("the axis must be below 3, not 7"), "raises KeyError: the axis must be below 3, not 7"),
        (
            differing(Kind.VALUE, Value("bool", ("True",)), Value("bool", ("False",))),
            "gives False instead of True",
        ),
        (raising("a word " * 20), "raises KeyError"),
        (raising("the sizes must match, but got [2, 3]"), "raises KeyError: the sizes must match"),
        (raising("tensor a (2) must match tensor b (3)"), "raises KeyError"),
        (
            raising(
                "Type Error: Type 'tensor(int64)' of input parameter of operator (Floor) in node is invalid."
            ),
            "emits an invalid `Floor` node (unsupported input type)",
        ),
        (wrong_element("0.5", "nan"), "returns NaN where eager is finite"),
        (wrong_element("-inf", "2"), "is finite where eager has infinity"),
        (wrong_element("1", "inf", Kind.GRADIENT), "has a gradient of infinity where eager is finite"),
        (
            differing(Kind.STRUCTURE, Value("iterator", length=0), Value("iterator", length=2)),
            "leaves more items in an iterator than eager",
        ),
        (raising("no such key", kind=Kind.MISSING_EXCEPTION), "does not raise eager's KeyError"),
        (
            Mismatch(Kind.CRASH, "", Phase.CALL, error=Error("", "SIGFPE", signal="SIGFPE")),
            "crashes (SIGFPE)",
        ),
        (Mismatch(Kind.HANG, "", Phase.CALL, error=Error("", "", seconds=60)), "hangs"),
    ],
)
def test_the_outcome_has_no_value_of_one_case(mismatch, outcome):
    assert titled(("glu",), mismatch) == f"torch.export: `glu` {outcome}"


def test_mixed_dtypes_are_both_named(model):
    source = model("return x.hypot(y)").partition("def get_")[0]
    source += "def get_inputs():\n    return [torch.randn(2), torch.tensor([3])]\n"
    assert "`hypot` of float32 and int64" in titled(("data:int64", "hypot"), source=source)


def test_a_caught_error_is_named_in_place_of_the_code_that_catches_it(model):
    body = "try:\n    a = {1} & {2: x}.keys()\nexcept Exception as error:\n    a = type(error).__name__"
    caught = differing(Kind.STRUCTURE, Value("set", length=0), Value("str", ("'TypeError'",)))
    cause, source = ("bitwise_and", "py:set", "py:try", "py:type"), model(f"{body}\nreturn x + 1, a")
    assert titled(cause, caught, source, "compile:backend=eager", ("compile", "dynamo")) == (
        "Dynamo: `{1} & {2: x}.keys()` raises TypeError inside `try`, where eager does not"
    )


@pytest.mark.parametrize(
    ("cause", "body", "statement"),
    [
        (("py:iter",), "a = iter(self.flags)\nreturn x + 1, all(a), a", "`all` with an iterator"),
        (("bitwise_xor", "py:set"), "return self.names ^ {1}", "`^` with a set"),
    ],
)
def test_plain_python_is_named_as_it_is_written(model, cause, body, statement):
    text = titled(cause, WRONG, model(body), "compile:backend=eager", ("compile", "dynamo"))
    assert text == f"Dynamo: {statement} returns wrong values"


def test_an_audit_speaks_for_itself():
    mismatch = Mismatch(Kind.METADATA, "", Phase.AUDIT, audit=Audit("a name is lost"))
    assert titled(("glu",), mismatch) == "torch.export: for `glu`, a name is lost"


@pytest.mark.parametrize(
    ("culprit", "head"),
    [
        (("compile", "inductor", "pattern", "post_grad.addmm"), "Inductor (pattern `post_grad.addmm`)"),
        (("compile", "inductor", "lowering", "add"), "Inductor"),
        (("decompose", "functionalization"), "run_decompositions (functionalization)"),
        (("onnx", "translation", "aten.glu.default"), "ONNX export (translation)"),
        (("onnx", "translation", "aten.split.Tensor"), "ONNX export (translation, `aten.split`)"),
        (("onnx", "onnxscript optimizer", "FuseClips"), "onnxscript's optimizer (`FuseClips`)"),
    ],
)
def test_the_mechanism_is_named_once(culprit, head):
    assert titled(("glu",), culprit=culprit) == f"{head}: `glu` returns wrong values"


def test_the_outcome_has_what_experiments_have_shown():
    assert titled(("glu",), how=("slightly", "rare values")).endswith("slightly wrong values for some inputs")
    assert titled(("glu",), raising(""), rank=Rank.INTERNAL_ASSERT).endswith("an internal assertion")


def test_the_shipped_titles_are_those_of_this_release_or_a_persons():
    corpus = Corpus(Path(__file__).parents[3] / "corpus")
    generated = [entry for entry in corpus.entries.values() if not entry.has_written_title]
    assert len(generated) > 30
    assert not [entry.id for entry in generated if entry.title != title(entry, corpus.source(entry))]


def test_a_pattern_stands_for_its_many_operators():
    culprit = ("compile", "inductor", "pattern", "fuse.attention")
    text = titled(("data:bool", "div", "matmul", "softmax", "transpose"), path="compile", culprit=culprit)
    assert text == "Inductor (pattern `fuse.attention`): a matching graph with bool returns wrong values"


@pytest.mark.parametrize(
    ("later", "ending"),
    [
        ("torch.randn(3), 2", " with another size"),
        ("torch.randn(2), -4", " with another int"),
        ("torch.randn(3, dtype=torch.half), 2", ""),
        ("torch.randn(2), 2", ""),
    ],
)
def test_it_says_what_a_later_call_changes(later, ending):
    source = f"def get_calls():\n    return [((torch.randn(2), 2), {{}}), (({later}), {{}})]"
    assert titled(("pow",), dataclasses.replace(WRONG, call=1), source).endswith(f"on a later call{ending}")
