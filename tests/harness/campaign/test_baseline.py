"""Two builds of one torch, which differ in the package of a user's backend."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
PATH = "compile:backend=passes.backend"
PASSES = """
import torch


def swap(graph, old, new):
    for node in graph.nodes:
        if node.op != "placeholder" and getattr(node.target, "__name__", node.target) == old:
            node.op, node.target = "call_method", new


def simplify_abs(graph):
    swap(graph, "absolute", "abs")


def simplify_neg(graph):
    swap(graph, "negative", "neg")


def old_bug(graph):
    swap(graph, "tanh", "sigmoid")


def unused():
    return 1


def scale():
    return 2


def backend(module, inputs):
    if inputs is None:
        return None
    for each in (simplify_abs, simplify_neg, old_bug):
        each(module.graph)
    module.recompile()
    return module
"""


@pytest.fixture
def builds(tmp_path):
    def flags(*edits):
        for name in ("old", "new"):
            text = PASSES
            for before, after in edits if name == "new" else ():
                text = text.replace(before, after)
            (folder := tmp_path / name).mkdir()
            (folder / "passes.py").write_text(text)
            (folder / "python").write_text(f'#!/bin/sh\nPYTHONPATH="{folder}" exec "{sys.executable}" "$@"\n')
            (folder / "python").chmod(0o755)
        return (
            "--baseline",
            tmp_path / "old/python",
            "--python",
            tmp_path / "new/python",
            "--json",
            "out.json",
        )

    return flags


def test_the_wrong_one_of_two_changes_is_named_and_an_old_bug_is_left_out(torchtrip, builds):
    flags = builds(('"absolute", "abs"', '"absolute", "abs" + ""'), ('"negative", "neg"', '"neg", "clone"'))
    aim = ("--only-ops", "tanh,neg", "--ops", 1, "--cases", 16, "--seed", 1)
    ran = torchtrip("fuzz", *flags, "--paths", PATH, *aim, "-j", 1)
    run = ran.json()
    assert ran.status == 1 and run["paths"][PATH]["rules"]["as-on-baseline"]
    assert {(f["culprit"][-1], f["fails_run"]) for f in run["findings"]} == {("passes.py:simplify_neg", True)}
    assert [(row["function"], bool(row["runs"])) for row in run["changed"]] == [
        ("simplify_abs", True),
        ("simplify_neg", True),
    ]
    assert Path(run["findings"][0]["file"]).exists() and not list(Path("corpus").glob("*/case.py"))


@pytest.mark.parametrize(("line", "runs"), [("return 1", False), ("return None", True)])
def test_a_change_that_never_runs_is_no_pass(torchtrip, builds, line, runs):
    # More than one batch, since a file counts only from the run after the one that imports it.
    aim = ("--paths", PATH, "--cases", 16, "--ops", 1, "--only-ops", "neg", "-j", 1)
    ran = torchtrip("fuzz", *builds((line, "return 3")), *aim)
    assert ran.refused("changed line", status=3) and bool(ran.json()["changed"][0]["runs"]) == runs


def test_check_waives_an_old_bug_and_fails_where_eager_has_changed(torchtrip, builds, model):
    Path("old_bug.py").write_text(model("return x.tanh()"))
    Path("eager.py").write_text(model("return x * passes.scale()", top="import passes"))
    ran = torchtrip("check", "old_bug.py", "eager.py", *builds(("return 2", "return 3")), "--paths", PATH)
    old, changed = ran.json()["results"]
    assert ran.status == 1 and (old["fails"], old["waivers"]) == (False, ["--baseline"])
    assert changed["fails"] and "eager itself differs" in changed["detail"]
