"""Shells, pipes, disks and logs as they are on other people's machines."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.user_test import UserTest

TORCHTRIP = [sys.executable, "-m", "torchtrip"]


@pytest.fixture
def old(cases, tmp_path):
    return shutil.copytree(cases / "corpus-format-1", tmp_path / "old")


@pytest.mark.parametrize("name", ["my model.py", "a$(touch RAN).py", "it's `touch RAN`.py"])
@pytest.mark.parametrize(
    "command",
    [
        "grep -q forward",
        "grep -q forward {}",
        'grep -q forward "{}"',
        "grep -q forward '{}'",
        """sh -c 'grep -q forward "{}"'""",
        'test -n "it\'s" && grep -q forward {}',
    ],
)
def test_the_file_of_a_test_command_is_one_word_in_any_quotes(name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = UserTest(command, tmp_path / name, "", 60, lambda: False)
    assert test("forward") and not test("backward") and not Path("RAN").exists()


@pytest.mark.slow
def test_a_test_command_dies_with_us(start, model, tmp_path, wait_for, is_alive):
    (tmp_path / "m.py").write_text(model("return x"))
    process = start(
        "minimize", "m.py", "--test", "echo $$ {} > started.tmp; mv started.tmp started; sleep 600"
    )
    wait_for((tmp_path / "started").exists)
    pid, candidate = (tmp_path / "started").read_text().split()
    shell = psutil.Process(int(pid))
    process.kill()
    wait_for(lambda: not is_alive(shell) and not Path(candidate).exists())


@pytest.mark.parametrize("flag", ["--scheduler", "--corpus", "--json", "--save-python"])
def test_an_empty_value_is_refused(torchtrip, flag):
    assert torchtrip("fuzz", flag, "").refused(flag, "it is empty")


def test_a_tilde_means_home(torchtrip, old, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert torchtrip("corpus", "merge", "~/old", "--corpus=~/new").status == 0
    assert torchtrip("corpus", "list", "--corpus=~/new", "--json=~/list.json").status == 0
    assert (tmp_path / "list.json").exists() and not Path("~").exists()


def test_every_corpus_command_takes_the_corpus_of_the_settings(torchtrip, old):
    Path("pyproject.toml").write_text('[tool.torchtrip]\ncorpus = "old"\n')
    assert torchtrip("corpus", "fold", "trace-state", "script-structure").status == 0
    assert len(Corpus(old).entries) == 4


@pytest.mark.parametrize("arguments", ["--help", "--version", "corpus list --corpus old"])
def test_a_closed_pipe_is_no_finding_and_a_full_disk_is_no_success(arguments, old):
    reading, writing = os.pipe()
    os.close(reading)
    options = {"cwd": old.parent, "stderr": subprocess.PIPE, "text": True}
    closed = subprocess.run([*TORCHTRIP, *arguments.split()], stdout=writing, **options)
    os.close(writing)
    assert closed.returncode in (0, 3) and not closed.stderr
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            done = subprocess.run([*TORCHTRIP, *arguments.split()], stdout=full, **options)
        assert done.returncode == 3 and "No space left" in done.stderr and "Traceback" not in done.stderr


def test_no_line_of_a_case_becomes_a_command_of_the_ci(torchtrip, model):
    Path("m.py").write_text(
        model("return x", top='raise ValueError("a\\n::error::b\\n  ::warning::c ##[error]d")')
    )
    ran = torchtrip("check", "m.py", "--paths", "trace")
    assert ran.refused("error::b") and "##[" not in ran.err
    assert not any(line.lstrip().startswith("::") for line in ran.err.splitlines())


def test_a_relative_import_gets_a_hint(torchtrip, model):
    Path("m.py").write_text(model("return x", top="from . import layers"))
    assert torchtrip("check", "m.py", "--paths", "trace").refused("MODULE:FUNCTION")


@pytest.mark.parametrize(
    ("built", "given", "cause"),
    [
        ("nn.ReLU()", 'torch.ones(3, device="meta")', "the inputs are on the meta device"),
        ('nn.Linear(3, 2, device="meta")', "torch.ones(3)", "the parameters are on the meta device"),
        ("nn.LazyLinear(2)", "torch.ones(3)", "Call it once"),
        ("torch.jit.trace(nn.ReLU(), torch.ones(3))", "torch.ones(3)", "the module that it was made from"),
        ("torch.export.export(nn.ReLU(), (torch.ones(3),)).module()", "torch.ones(3)", None),
        ("nn.Identity()", "torch.ones(3).to(torch.float8_e4m3fn)", None),
        ("nn.Identity()", "torch.eye(3).to_sparse()", None),
    ],
)
def test_an_unusual_model_is_checked_or_explained(torchtrip, built, given, cause):
    text = (
        f"import torch\nfrom torch import nn\nget_model = lambda: {built}\nget_inputs = lambda: [{given}]\n"
    )
    Path("m.py").write_text(text)
    ran = torchtrip("check", "m.py", "--paths", "trace", "--strict")
    assert ran.refused(cause) if cause else ran.status == 0, ran.out + ran.err


def test_a_file_that_parses_arguments_sees_none(torchtrip, model):
    Path("m.py").write_text(
        model("return x * 2", top="import argparse\nargparse.ArgumentParser().parse_args()")
    )
    assert torchtrip("check", "m.py", "--paths", "trace", "--strict").status == 0


@pytest.mark.parametrize("word", ["newest", "2.3..2.5", "2"])
def test_torch_takes_one_release_at_a_time(torchtrip, cases, word):
    assert torchtrip("check", cases / "clean", "--torch", word).refused("such as 2.16, latest or own")


def test_the_torch_that_is_installed_is_not_installed_again(torchtrip, cases, interpreter, monkeypatch):
    monkeypatch.setenv("TORCHTRIP_CACHE", "cache")
    own = interpreter.build.environment["torch"].partition("+")[0]
    assert torchtrip("check", cases / "clean", "--paths", "trace", "--torch", f"{own},own").status == 0
    assert not Path("cache").exists()


@pytest.fixture
def on_a_small_disk(tmp_path):
    """Runs a command whose TMPDIR is a file system of 16 MB, in a mount namespace of its own."""
    (small := tmp_path / "small").mkdir()

    def run(script):
        mounting = f"mount -t tmpfs -o size=16m small {shlex.quote(str(small))}"
        command = [
            "timeout",
            "300",
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            f"{mounting} && {script}",
        ]
        variables = {**os.environ, "TMPDIR": str(small)}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    if not shutil.which("unshare") or run("true").returncode:
        pytest.skip("this machine lets no test mount a file system")
    return run


@pytest.mark.slow
def test_a_temporary_folder_that_fills_up_is_named_and_no_case_is_blamed(on_a_small_disk, tmp_path):
    filling = 'until [ -n "$(ls corpus)" ]; do sleep 0.1; done; '
    filling += 'while sleep 0.1; do cat /dev/zero >> "$TMPDIR/fill"; done'
    campaign = "fuzz --paths trace --enable bool-scalars --time 5m --seed 1 --jobs 1 --json out.json"
    script = (
        f"({filling}) >/dev/null 2>&1 & {shlex.join(TORCHTRIP)} {campaign}; status=$?; kill $!; exit $status"
    )
    done = on_a_small_disk(script)
    assert done.returncode == 3 and "is full. Make room, or name another in TMPDIR" in done.stderr, (
        done.stderr
    )
    run = json.loads((tmp_path / "out.json").read_text())
    assert run["stopped"] == "error" and run["cases"]
    assert not any(
        "No space" in finding["detail"] or finding["kind"] == "crash" for finding in run["findings"]
    )


@pytest.mark.slow
def test_what_a_case_prints_takes_no_room_on_the_disk(on_a_small_disk, model, tmp_path):
    (tmp_path / "m.py").write_text(model('os.write(2, b"x" * 20_000_000)\nreturn x * 2', top="import os"))
    done = on_a_small_disk(f"{shlex.join(TORCHTRIP)} check m.py --paths trace --strict")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_telemetry_is_off_before_onnxruntime_is_imported(tmp_path, cases):
    """In a worker, in the Python API and in a reproducer. The import is stopped if it is not."""
    pytest.importorskip("onnxscript")
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "SEEN = os.path.join(os.path.dirname(__file__), 'seen')\n"
        "class Watch:\n"
        "    def find_spec(name, path=None, target=None):\n"
        "        if name == 'onnxruntime.capi':\n"
        "            print(os.environ.get('ORT_DISABLE_TELEMETRY'), file=open(SEEN, 'a'))\n"
        "            assert os.environ.get('ORT_DISABLE_TELEMETRY') == '1'\n"
        "sys.meta_path.insert(0, Watch)\n"
    )
    variables = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    api = "import torch, torchtrip as t; t.check(torch.nn.ReLU(), torch.ones(2), paths='onnx-legacy')"
    bug = str(cases / "hidden/unread_seen_buffer_legacy_onnx.py")
    for command, status in (
        ([*TORCHTRIP, "minimize", bug, "--path", "onnx-legacy", "-o", "small.py", "-j", "1"], 0),
        ([sys.executable, "-c", api], 0),
        ([sys.executable, "small.py"], 1),
    ):
        (tmp_path / "seen").write_text("")
        environment = {**variables, "PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, set((tmp_path / "seen").read_text().split())) == (status, {"1"}), done.stderr


@pytest.mark.slow
def test_a_kill_of_each_command_that_writes_loses_nothing():
    script = Path(__file__).parents[3] / "benchmarks" / "kills.py"
    done = subprocess.run([sys.executable, script, "--kills", "6"], capture_output=True, text=True)
    assert done.returncode == 0 and "0 losses in 6 kills" in done.stdout, done.stdout + done.stderr
