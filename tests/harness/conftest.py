import dataclasses
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from fake_executor import FakeExecutor, FakeInterpreters

from torchtrip.harness import cli
from torchtrip.harness.corpus import format1
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.workers import interpreters
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types.verdicts import Rank

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def cases():
    return ROOT / "tests" / "cases"


@pytest.fixture(scope="session")
def interpreter():
    """One import of torch for all the tests that do not need a process of their own."""
    shared = Interpreter()
    close, shared.close = shared.close, lambda: None
    yield shared
    close()


@pytest.fixture
def executor(interpreter):
    return WorkerExecutor(interpreter, Limits(seconds=60, gigabytes=4))


@pytest.fixture
def fake():
    return FakeExecutor()


@pytest.fixture
def fake_interpreters(fake, monkeypatch):
    """From now on `fuzz` and `nightly` run on the fake executor."""
    made = FakeInterpreters(fake)
    monkeypatch.setattr("torchtrip.harness.cli.fuzz.Interpreters", lambda setup: made)
    # Time is shared out by cost, so with the real clock a pause of the collector would change what runs.
    for module in ("fuzzing", "sources", "triaging"):
        monkeypatch.setattr(f"torchtrip.harness.campaign.{module}.cpu_seconds", fake.cpu_seconds)
    return made


@dataclasses.dataclass
class Ran:
    status: int
    out: str
    err: str

    def json(self, name="out.json"):
        return json.loads(Path(name).read_text())

    def refused(self, *words, status=2):
        """One clear message that names the cause, and no traceback."""
        assert self.status == status, self.out + self.err
        assert "Traceback" not in self.err
        for word in words:
            assert word in self.err
        return True


@pytest.fixture
def torchtrip(interpreter, monkeypatch, capfd, tmp_path):
    """Runs the command in this process, in an empty folder, on the shared interpreter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        interpreters,
        "Interpreter",
        lambda python, *rest: Interpreter(python, *rest) if python else interpreter,
    )

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["torchtrip", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        signal.signal(signal.SIGTERM, handler)
        return Ran(exit_.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def start(tmp_path):
    """Starts the command as a process of its own, optionally with a fault planted in torch."""
    started = []

    def run(*arguments, fault=None, env=None, **options):
        variables = {**os.environ, **(env or {})}
        if fault:
            variables |= {"PLANTED_FAULT": fault, "PYTHONPATH": str(ROOT / "benchmarks" / "faults")}
        command = [sys.executable, "-m", "torchtrip", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def model():
    """A case file from the body of forward."""

    def write(body, inputs="torch.randn(3)", parameters="x", top=""):
        indented = textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8)
        return (
            f"import torch\n{textwrap.dedent(top)}\n\nclass Model(torch.nn.Module):\n"
            f"    def forward(self, {parameters}):\n{indented}\n\n\n"
            f"def get_inputs():\n    return [{inputs}]\n"
        )

    return write


@pytest.fixture(scope="session")
def entry():
    """An entry with the key that its signature had in format 1."""

    def make(name="script-value-pow-0000", signature="script | value | needs pow", **fields):
        stored = {"path": "script", "kind": signature.split(" | ")[1], "signature": signature}
        made = Entry.from_json(name, format1.upgrade(stored, ""))
        return dataclasses.replace(made, **{"rank": Rank.WRONG_RESULT, "title": "script: pow", **fields})

    return make


@pytest.fixture(scope="session")
def is_alive():
    def check(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return check


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
