"""The manual's commands and examples run."""

import ast
import re
import shlex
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
from torchtrip.harness.cli.commands import torchtrip as group
from torchtrip.harness.reducer import trees
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.path_run import run_path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("torchtrip ")]


@pytest.mark.slow
@pytest.mark.parametrize(
    # The gate's guide has a test of its own, which knows each exit status.
    "page",
    [page for page in PAGES if commands(page) and page.stem != "gate"],
    ids=lambda page: page.name,
)
def test_the_commands_run(torchtrip, page):
    Path("tests").symlink_to(ROOT / "tests")
    for command in commands(page):
        ran = torchtrip(*command)
        assert ran.status in (0, 1) and ran.out, (command, ran.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '[.]? ')}$", file.read_text()), anchor
    for name, rest in re.findall(r"(?m)^(?:\$ )?torchtrip (\w+) (.*)", "\n".join(blocks(page, "console"))):
        flags = {flag for option in group.commands[name].params for flag in option.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags


def test_the_case_file_example_passes(torchtrip):
    Path("m.py").write_text(blocks(ROOT / "docs/cases.md", "python")[0])
    assert torchtrip("check", "m.py", "--paths", "trace", "--strict").status == 0


def test_the_api_example_runs(capsys):
    exec(blocks(ROOT / "docs/api.md", "python")[0], {})
    assert "script+freeze pass" in capsys.readouterr().out


def test_the_settings_example_is_accepted(torchtrip):
    Path("pyproject.toml").write_text(blocks(ROOT / "docs/nightly.md", "toml")[0])
    # Several cases, since the tracer refuses a few and a campaign that compared nothing fails.
    assert torchtrip("fuzz", "--cases", 5, "--paths", "trace", "--no-minimize").status in (0, 1)


def example(page, word):
    return next(block for block in blocks(ROOT / page, "python") if word in block)


def test_the_strategy_example_runs():
    names = {}
    exec(
        example("docs/generator.md", "@given").replace("deadline=None", "deadline=None, max_examples=3"),
        names,
    )
    names["test_my_backend"]()


def test_the_example_operator_is_written():
    added = eval(example("docs/architecture.md", "op("), {"op": op})
    chooser, options = SeededChooser(0, 0), GeneratorOptions(("script",), only_ops=(added.name,))
    scope = Scope(Program(chooser, draw_policy(chooser, options), 1), Owner("Model"))
    scope.journal.first_of(10, lambda: operators.apply(scope, added))
    assert "cumsum(" in scope.lines[-1]


def test_the_example_feature_is_generated():
    try:
        exec(example("docs/architecture.md", "@feature"), {})
        assert "-(-" in generate(0, 0, GeneratorOptions(("script",), enable=("double-negation",))).source
    finally:
        FEATURES.pop("double-negation", None)


def test_the_example_stage_passes_a_model():
    names = {}
    exec(example("docs/architecture.md", "Stage("), names)
    with load_case(example("docs/cases.md", "Model").replace("x if mask is None else ", "")) as case:
        assert (
            run_path(Reference(case), "fx:fuse=true", [names["STAGE"]], lambda step: None).verdict == "pass"
        )


def test_the_example_pass_drops_an_assert(model):
    names = {"ast": ast, "trees": trees, "Program": reducer.program.Program, "Iterator": Iterator}
    exec(example("docs/architecture.md", "drop_asserts"), names)
    program = reducer.program.Program(model("assert x.dim()\nreturn x"), lambda request: None)
    assert "assert" not in ast.unparse(next(names["drop_asserts"](program)))


def test_the_readmes_bugs_are_lines_of_the_entries_that_it_links():
    text = (ROOT / "README.md").read_text()
    shown = re.findall(r"\]\((corpus/[\w-]+/case\.py)\).*?```python\n(.*?)```", text, re.DOTALL)
    assert len(shown) == 3
    for file, lines in shown:
        assert all(line.strip() in (ROOT / file).read_text() for line in lines.splitlines())
