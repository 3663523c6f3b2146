"""Whenever and however a campaign ends, nothing that it has seen is lost and nothing is left behind."""

import ast
import json
import random
import time

import psutil
import pytest

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reports.text import one_line
from torchtrip.harness.triage.raw_failure import Pending

pytestmark = pytest.mark.slow

# Most of these cases fail, so most of the time goes to writing and reducing findings.
BUSY = ("--paths", "trace+save", "--enable", "buffer-updates,bool-scalars,odd-names", "--ops", 3, "--jobs", 1)


def test_twenty_kills_lose_nothing(wait_for, is_alive, start, tmp_path):
    moments, scratch = random.Random(0), tmp_path / "scratch"
    scratch.mkdir()
    arguments = ("fuzz", *BUSY, "--seed", 1, "--resume", "--json", "out.json")
    entries, announced = set(), set()
    for number in range(20):
        process = start(*arguments, env={"TMPDIR": str(scratch)})
        controller = psutil.Process(process.pid)
        # A quarter of the kills come while torch loads, and the rest once cases run.
        if number % 4:
            wait_for(lambda: len(controller.children(recursive=True)) >= 5)  # noqa: B023
        if number == 1:
            # However slow the machine, one kill comes after a finding has been announced.
            announced.add(next(line[5:].rstrip("\n") for line in process.stderr if line.startswith("new: ")))
        time.sleep(moments.uniform(0, 1.5))
        workers = controller.children(recursive=True)
        process.kill()
        announced |= {line[5:] for line in process.communicate()[1].splitlines() if line.startswith("new: ")}
        wait_for(lambda: not any(map(is_alive, workers)) and not any(scratch.glob("torchtrip-*")))  # noqa: B023

        corpus = Corpus(tmp_path / "corpus")
        assert not corpus.damaged and entries <= set(corpus.entries)
        entries = set(corpus.entries)
        for entry in corpus.entries.values():
            assert "__main__" in ast.unparse(ast.parse(corpus.source(entry)))
        assert all(map(Pending(corpus).load, Pending(corpus).names()))

    assert entries and announced
    start(*arguments, "--cases", 1).communicate()
    run = json.loads((tmp_path / "out.json").read_text())
    new = {finding["id"]: finding["title"] for finding in run["findings"] if finding["status"] == "new"}
    assert set(new) == set(Corpus(tmp_path / "corpus").entries) >= entries
    assert announced <= set(map(one_line, new.values())) and run["unreduced"] == 0
