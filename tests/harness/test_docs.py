"""The manual's commands and examples run."""

import re
import shlex
from pathlib import Path

import pytest

from torchtrip.harness.cli.commands import torchtrip as group

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("torchtrip ")]


@pytest.mark.slow
@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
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
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', ' ')}$", file.read_text()), anchor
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
    assert torchtrip("fuzz", "--cases", 1, "--paths", "trace", "--no-minimize").status in (0, 1)
