"""No output flag replaces a file of another kind, or an input."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest

from torchtrip.harness.cli.commands import torchtrip as group
from torchtrip.harness.cli.options import UserPath
from torchtrip.harness.corpus.store import Corpus

# Each command with an output flag, and the file that it would write.
WRITING = [
    *(
        (f"{command} --json mine", "mine")
        for command in ("fuzz", "nightly", "replay", "features", "doctor", "rules")
    ),
    *((f"{command} m.py --json mine", "mine") for command in ("check", "minimize", "bisect")),
    ("check m.py --junit mine", "mine"),
    ("check m.py --html mine", "mine"),
    ("minimize m.py --output mine", "mine"),
    ("corpus list --json mine", "mine"),
    ("corpus shortlist --out mine", "mine"),
    ("generate --cases 3 --out site", "site/case_00002.py"),
    *(
        (command, f"site/{name}")
        for command in ("nightly --reports site", "report run.json --out site")
        for name in ("run.json", "junit.xml", "summary.md", "index.html", "hits/a/hit-1.py")
    ),
]
LOOKALIKES = [
    ("--json", '{"name": "a package"}'),
    ("--json", '{"format": 1, "path": "xla", "kind": "value", "signature": "xla | value"}'),
    ("--junit", '<?xml version="1.0"?><testsuites><testsuite name="pytest"/></testsuites>'),
    ("--html", "<!doctype html><title>Home</title>"),
]


def test_every_flag_that_names_an_output_is_tried():
    def flags(command, words):
        for name, inner in command.commands.items() if isinstance(command, click.Group) else ():
            yield from flags(inner, (*words, name))
        for option in command.params:
            if isinstance(option, click.Option) and isinstance(option.type, UserPath):
                yield words[-1], option.opts[0]

    # A pool is added to, and test_seed_pool.py tries a file of another kind in its place.
    pools = {("fuzz", "--pool"), ("nightly", "--pool"), ("merge", "--out")}
    outputs = {pair for pair in flags(group, ()) if pair[1] not in ("--corpus", "--artifact")} - pools
    tried = {(word, line.split()[-2]) for line, _ in WRITING for word in line.split()[:2]}
    assert outputs and outputs <= tried


@pytest.mark.parametrize(("line", "name"), WRITING)
def test_a_file_of_another_kind_is_refused_before_any_work(torchtrip, line, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("import torch\n")
    assert torchtrip(*line.split()).refused(f"will not overwrite {name}")
    assert [(str(file), file.read_text()) for file in Path().rglob("*") if file.is_file()] == [
        (name, "import torch\n")
    ]


@pytest.mark.parametrize(("flag", "text"), LOOKALIKES)
def test_another_programs_file_of_the_same_language_is_refused_also_behind_a_link(torchtrip, flag, text):
    Path("theirs").write_text(text)
    Path("link").symlink_to("theirs")
    for name in ("theirs", "link"):
        assert torchtrip("check", "m.py", flag, name).refused("will not overwrite")
    assert Path("theirs").read_text() == text


def test_an_input_is_refused_and_so_is_one_file_for_two_outputs(torchtrip, cases):
    for name in ("__init__.py", "m.onnx"):
        Path(name).touch()
    assert torchtrip("check", "--json", "__init__.py", "m.py").refused("will not overwrite")
    assert torchtrip("check", "m.py", "--artifact", "m.onnx", "--json", "./m.onnx").refused("an input")
    assert torchtrip("check", "m.py", "--json", "out", "--html", "out").refused("cannot be both")
    for name in ("run.json", "other.json"):
        shutil.copy(cases / "run.json", name)
    assert torchtrip("report", "run.json", "other.json", "--out", ".").refused("an input")


def test_a_command_replaces_its_own_earlier_output_and_an_empty_file(torchtrip, model, cases, entry):
    Path("m.py").write_text(model("return x.sin()"))
    Corpus.writable(Path("corpus")).add(entry(), model("return x"))
    for name in ("a.json", "small.py"):
        Path(name).touch()
    lines = [
        "check m.py --paths trace --json a.json --junit a.xml --html a.html",
        "corpus list --json a.json",
        "corpus shortlist --out a.md",
        "minimize m.py --test true -o small.py --json a.json",
        "generate --cases 1 --paths trace --out made",
        f"report {cases / 'run.json'}",
        "report",
    ]
    for line in lines * 2:
        ran = torchtrip(*line.split())
        assert ran.status == 0, (line, ran.err)
    assert torchtrip("minimize", "small.py", "--test", "true", "-o", "small.py").refused("an input")


def test_a_pipe_and_standard_output_take_any_output(torchtrip):
    Path("corpus").mkdir()
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as threads:
        reading = threads.submit(Path("pipe").read_text)
        assert torchtrip("corpus", "list", "--json", "pipe").status == 0
    assert json.loads(reading.result())["entries"] == []
    print("an earlier line of the log")
    printed = torchtrip("corpus", "list", "--json", "/dev/stdout").out
    assert "an earlier line" in printed and json.loads(printed[printed.index("{") :])["entries"] == []
