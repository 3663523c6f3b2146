"""Right and wrong conversions, with the exit status and the verdict that `check` must give."""

import csv
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from torchtrip.harness.workers.interpreter import Interpreter

FOLDER = Path(__file__).parents[2] / "cases" / "conversions"
ROWS = list(csv.DictReader((FOLDER / "commands.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    pytest.importorskip("onnxruntime")
    folder = shutil.copytree(FOLDER, tmp_path_factory.mktemp("built") / "conversions")
    subprocess.run([sys.executable, "build.py"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def interpreter(built):
    """One that can import the faulty backends."""
    shared = Interpreter(variables={"PYTHONPATH": str(built)})
    close, shared.close = shared.close, lambda: None
    yield shared
    close()


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["arguments"])
def test_the_status_and_the_verdict(row, torchtrip, built, monkeypatch, tmp_path):
    monkeypatch.chdir(built)
    reports = ("--json", tmp_path / "out.json", "--junit", tmp_path / "out.xml")
    ran = torchtrip("check", *shlex.split(row["arguments"]), *reports)
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert ran.status == int(row["exit"]), ran.out + ran.err
    assert row["verdict"] in ("any", *(result["verdict"] for result in results)), ran.out
    failures = ElementTree.parse(tmp_path / "out.xml").findall(".//failure")
    assert len(failures) == sum(result["fails"] for result in results) and bool(failures) == bool(ran.status)
    if "--allow" in row["arguments"] or "--ignore-output" in row["arguments"]:
        waiver = results[0]["waivers"][0]
        assert waiver in ran.out and waiver in (tmp_path / "out.xml").read_text()
