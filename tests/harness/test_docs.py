"""The manual's commands and examples run, and so do those of the last release's manual."""

import ast
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from torchtrip.generators.base.chooser import SeededChooser
from torchtrip.generators.base.feature import FEATURES
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue.op_template import op
from torchtrip.generators.emit import operators
from torchtrip.generators.generate import generate
from torchtrip.generators.program.policy import draw_policy
from torchtrip.generators.program.program import Owner, Program
from torchtrip.generators.program.scope import Scope
from torchtrip.harness import reducer
from torchtrip.harness.cli import configuration
from torchtrip.harness.cli.commands import torchtrip as group
from torchtrip.harness.reducer import trees
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = ROOT / "tests/cases/released"
# Of the released commands, those whose exit status an upgrade step in CHANGELOG.md has changed.
NOW_FAILING = ["torchtrip check tests/cases/benign/trace_data_dependent_branch.py --paths trace --vary 20"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """Each with its exit status, which is 0 unless a comment says otherwise."""
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return tuple(
        (tuple(shlex.split(line, comments=True)), int("# exits 1" in line or line in NOW_FAILING))
        for line in lines
        if line.startswith(("torchtrip ", "python examples/"))
    )


def pages_with_commands():
    # Today's guide to the gate has a test of its own.
    pages = [*(page for page in PAGES if page.stem != "gate"), *sorted(RELEASED.glob("docs/*.md"))]
    distinct = {commands(page): page for page in pages if commands(page)}
    assert {page.stem for page in distinct.values()} >= {"commands", "corpus", "gate", "nightly"}
    return list(distinct.values())


def example(page, word, root=ROOT, language="python"):
    return next(block for block in blocks(root / page, language) if word in block)


def both_releases(page, word, language="python", now=None):
    places = (page, RELEASED), (now or page, ROOT)
    distinct = {example(file, word, root, language): root for file, root in places}
    names = ["today" if root == ROOT else "released" for root in distinct.values()]
    return pytest.mark.parametrize("text", distinct, ids=names)


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with_commands(), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_run(torchtrip, page):
    if "onnx" in str(commands(page)):
        pytest.importorskip("onnxruntime")
    Path("tests").symlink_to(ROOT / "tests")
    Path("examples").symlink_to((RELEASED if page.is_relative_to(RELEASED) else ROOT) / "examples")
    for (program, *arguments), status in commands(page):
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        elif arguments[0] in ("fuzz", "nightly"):
            ran = torchtrip(*arguments, "--json", "out.json")
            assert ran.json()["cases"] == int(arguments[arguments.index("--cases") + 1])
            assert ran.status == any(finding["fails_run"] for finding in ran.json()["findings"]), ran.err
        else:
            ran = torchtrip(*arguments)
            assert ran.status == status and ran.out, (arguments, ran.out, ran.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or re.search(
            rf"(?im)^#+ {anchor.replace('-', '(?:[.,]? |-)')}$", file.read_text()
        ), anchor
    for name, rest in re.findall(r"(?m)^(?:\$ )?torchtrip (\w+) (.*)", "\n".join(blocks(page, "console"))):
        command = getattr(group.commands[name], "commands", {}).get(rest.split()[0], group.commands[name])
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags


@both_releases("docs/cases.md", "Model")
def test_the_case_file_example_passes(torchtrip, text):
    Path("m.py").write_text(text)
    assert torchtrip("check", "m.py", "--paths", "trace", "--strict").status == 0


@both_releases("docs/api.md", "torchtrip.check")
def test_the_api_example_runs(capsys, text):
    exec(text, {})
    assert "script+freeze pass" in capsys.readouterr().out


@both_releases("docs/nightly.md", "tool.torchtrip", "toml")
def test_the_settings_example_is_taken(torchtrip, text):
    Path("pyproject.toml").write_text(text)
    settings = configuration.defaults(group, Path.cwd())["nightly"]
    assert (settings["seconds"], settings["paths"]) == ("6h", ["torchscript", "xla"])
    assert torchtrip("fuzz", "--cases", 2, "--paths", "trace", "--only-ops", "relu", "--ops", 1).status == 0


@both_releases("docs/generator.md", "@given", now="docs/api.md")
def test_the_strategy_example_runs(text):
    names = {}
    exec(text.replace("deadline=None", "deadline=None, max_examples=3"), names)
    names["test_my_backend"]()


def test_the_example_operator_is_written():
    added = eval(example("docs/extending.md", "op("), {"op": op})
    chooser, options = SeededChooser(0, 0), GeneratorOptions(("script",), only_ops=(added.name,))
    scope = Scope(Program(chooser, draw_policy(chooser, options), 1), Owner("Model"))
    scope.journal.first_of(10, lambda: operators.apply(scope, added))
    assert "cumsum(" in scope.lines[-1]


def test_the_example_feature_is_generated():
    try:
        exec(example("docs/extending.md", "@feature"), {})
        assert "-(-" in generate(0, 0, GeneratorOptions(("script",), enable=("double-negation",))).source
    finally:
        FEATURES.pop("double-negation", None)


@both_releases("docs/architecture.md", "Stage(", now="docs/stages.md")
def test_the_example_stage_passes_a_model(text):
    names = {}
    exec(text, names)
    with load_case(example("docs/cases.md", "Model").replace("x if mask is None else ", "")) as case:
        assert (
            run_path(Reference(case), "fx:fuse=true", [names["STAGE"]], lambda step: None).verdict == "pass"
        )


def test_the_example_pass_drops_an_assert(model):
    names = {"ast": ast, "trees": trees, "Program": reducer.program.Program, "Iterator": Iterator}
    exec(example("docs/extending.md", "drop_asserts"), names)
    program = reducer.program.Program(model("assert x.dim()\nreturn x"), lambda request: None)
    assert "assert" not in ast.unparse(next(names["drop_asserts"](program)))


def test_the_readmes_bugs_are_lines_of_the_entries_that_it_links():
    text = (ROOT / "README.md").read_text()
    shown = re.findall(r"\]\((corpus/[\w-]+/case\.py)\).*?```python\n(.*?)```", text, re.DOTALL)
    assert len(shown) == 3
    for file, lines in shown:
        assert all(line.strip() in (ROOT / file).read_text() for line in lines.splitlines())


def test_the_rules_are_listed_from_the_code(torchtrip):
    ran = torchtrip("rules", "--json", "out.json")
    verdicts = {row["name"]: row["verdict"] for row in ran.json()["rules"]}
    assert (verdicts["trace-specialized"], verdicts["ties"]) == ("unsupported", "inconclusive")
    assert re.search("freeze-training +unsupported +freezing is for modules in eval mode", ran.out)
