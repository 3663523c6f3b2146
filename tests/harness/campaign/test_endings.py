"""A campaign that is told to stop, runs out of disk, or loses a Dask worker."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from fake_executor import Bug

from torchtrip.harness import files
from torchtrip.harness.corpus.store import Corpus

BUSY = ("--paths", "trace", "--enable", "buffer-updates", "--ops", 3, "--seed", 1)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_its_reports_written(wait_for, is_alive, start, tmp_path, number):
    process = start("nightly", *BUSY, "--jobs", 1)
    wait_for(lambda: any(tmp_path.glob("corpus/[!.]*/case.py")))
    workers = psutil.Process(process.pid).children(recursive=True)
    if number == signal.SIGINT:
        # Ctrl-C also ends the `tee` that reads the output.
        process.stdout.close()
    process.send_signal(number)
    assert process.wait(timeout=60) == 1
    assert number == signal.SIGINT or "--resume" in process.stdout.read()
    assert json.loads((tmp_path / "reports/run.json").read_text())["stopped"] == "interrupted"
    assert (tmp_path / "reports/index.html").exists()
    wait_for(lambda: not any(map(is_alive, workers)), seconds=30)


@pytest.mark.parametrize("fills_at", ["case.py", "finding.json"])
def test_a_full_disk_leaves_the_corpus_whole_and_the_finding_for_resume(
    torchtrip, monkeypatch, fake, fake_interpreters, fills_at
):
    fake.bugs = [Bug(("erf",))]
    write, full = files.write_durably, []

    def write_until_full(file, text):
        if full or file.name == fills_at:
            full.append(file)
            write(file, text[: len(text) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(file, text)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_durably", write_until_full)
        assert torchtrip("fuzz", *BUSY, "--cases", 25, "--jobs", 1).refused("No space left", status=3)
    corpus = Corpus(Path("corpus"))
    assert not corpus.damaged and not corpus.entries
    resumed = torchtrip("fuzz", *BUSY, "--cases", 1, "--resume", "--json", "out.json")
    assert resumed.status == 1 and "carrying on" in resumed.err and resumed.json()["findings"][0]["minimized"]


@pytest.fixture
def dask(tmp_path):
    """Starts `dask ARGUMENTS` on the loopback address alone, in a folder of its own."""
    pytest.importorskip("distributed")
    started = []

    def run(*arguments):
        folder = tmp_path / f"dask-{len(started)}"
        folder.mkdir()
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
        return psutil.Process(started[-1].pid)

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_campaign_on_dask_survives_the_loss_of_a_worker(wait_for, is_alive, dask, start, tmp_path):
    announcement = tmp_path / "scheduler.json"
    dask("scheduler", "--port", 0, "--scheduler-file", announcement)
    wait_for(lambda: announcement.exists() and announcement.read_text().rstrip().endswith("}"))
    address = json.loads(announcement.read_text())["address"]
    doomed = dask("worker", address, "--nthreads", 1, "--no-nanny")
    process = start("fuzz", *BUSY, "--cases", 40, "--scheduler", address, "--json", "out.json")
    wait_for(lambda: any(tmp_path.glob("corpus/.work/pending/*.json")) or process.poll() is not None)
    orphans = doomed.children(recursive=True)
    doomed.kill()
    survivor = dask("worker", address, "--nthreads", 1, "--no-nanny")
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 1, errors
    run = json.loads((tmp_path / "out.json").read_text())
    assert run["cases"] == 40 and run["findings"] and run["unreduced"] == 0
    assert orphans and not any(map(is_alive, orphans))
    wait_for(lambda: not survivor.children())
