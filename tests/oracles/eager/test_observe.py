"""Everything that a caller can see after a call is compared, and a reproducer shows it under plain python."""

import sys

import pytest

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import reproducer
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.types.stage import Aspect
from torchtrip.oracles.types.verdicts import Kind, Verdict

INIT = """
    self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2))
    self.n, self.log = 0, []
"""
WEIGHT = "self.layers[0].weight"
OPTIONS = {"init": INIT, "parameters": "x, given", "top": "import collections, random"}
# The second input, eager's forward, the backend's, and the finding's kind and place.
SEEN = {
    "parameter gradient": (
        "None",
        f"return x @ {WEIGHT}",
        f"return x @ {WEIGHT}.detach()",
        Kind.GRADIENT,
        ("gradient", "parameter", "layers.0.weight"),
    ),
    "written parameter": (
        "None",
        f"{WEIGHT}.data.mul_(0.5)",
        "pass",
        Kind.STATE,
        ("parameter", "layers.0.weight"),
    ),
    "counter": ("None", "self.n += 1", "pass", Kind.STATE, ("attribute", "n")),
    "list attribute": ("None", "self.log.append(1)", "pass", Kind.STATE, ("attribute", "log")),
    "list": ("[1]", "given.append(2)", "pass", Kind.MUTATION, ("input", 1)),
    "set": ("{1}", "given.add(2)", "pass", Kind.MUTATION, ("input", 1)),
    "deque": ("collections.deque([1, 2])", "given.rotate()", "pass", Kind.MUTATION, ("input", 1, 0)),
    "dict order": ("{'a': 1, 'b': 2}", "given['a'] = given.pop('a')", "pass", Kind.MUTATION, ("input", 1)),
    "python draw": (
        "None",
        "return x * random.random()",
        "return x * random.Random(2).random()",
        Kind.VALUE,
        ("output",),
    ),
}
LOSSES = {"parameter": Aspect.STATE, "attribute": Aspect.ATTRIBUTES, "input": Aspect.MUTATION}


def case(source, given, body):
    return source(f"{body}\nreturn x * 2", f"torch.ones(2), {given}", **OPTIONS)


@pytest.mark.parametrize("name", SEEN)
def test_it_is_compared_unless_the_stage_loses_it(source, planted, name):
    given, *bodies, kind, where = SEEN[name]
    right, wrong = (case(source, given, body) for body in bodies)
    assert planted(right, right).verdict is Verdict.PASS
    result = planted(right, wrong)
    assert (result.kind, result.mismatch.where) == (kind, where)
    if aspect := {**LOSSES, "gradient": Aspect.GRADIENT}.get(where[0]):
        assert planted(right, wrong, loses={aspect}).verdict is Verdict.PASS


@pytest.mark.parametrize("name", SEEN)
def test_a_reproducer_shows_it(source, judge, monkeypatch, name):
    """The faulty compiler here gives the other model."""
    given, *bodies, kind, _ = SEEN[name]
    right, wrong = (case(source, given, body) for body in bodies)
    path = "compile:backend=eager"

    def compiling(model, **options):
        with load_case(wrong) as other:
            return other.model()

    def fails(block):
        try:
            exec(f"{right}\n{block}", {"__name__": "__main__"})
        except AssertionError:
            return True
        except (TypeError, RuntimeError):
            # assert_close takes no set, and backward() no detached output. A later candidate does without.
            pass
        return False

    monkeypatch.setattr(sys.modules["torch"], "compile", compiling)
    result = judge(right, path)
    assert result.kind is kind
    with load_case(right) as loaded:
        offers = reproducer.candidates(Reference(loaded), right, path, result.mismatch, 30, False)
    assert any(fails(offer["block"]) and not fails(offer["control"]) for offer in offers)


@pytest.mark.parametrize("path", ["script", "script+save", "compile:backend=eager"])
def test_real_paths_show_their_attributes_and_parameters(source, judge, path):
    """Each is wrong on purpose once it is converted."""
    converted = "torch.jit.is_scripting()" if "script" in path else "torch.compiler.is_compiling()"
    init = "self.n, self.weight = 0, torch.nn.Parameter(torch.ones(4))"
    for body, where in (
        (f"self.n += 2 if {converted} else 1\nreturn x * 2", ("attribute", "n")),
        (
            f"return x * (self.weight.detach() if {converted} else self.weight)",
            ("gradient", "parameter", "weight"),
        ),
    ):
        assert judge(source(body, init=init), path).mismatch.where == where


def test_a_tied_parameter_has_one_gradient(source, judge):
    init = "self.a, self.b = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)\nself.b.weight = self.a.weight"
    for path in ("script+save", "trace", "export"):
        assert judge(source("return self.b(self.a(x))", init=init), path).verdict is Verdict.PASS
