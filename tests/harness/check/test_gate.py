"""`check` as a release gate, from the command line."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[3]
WRONG_GELU = """\
import torch


class Activation(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.gelu(x, approximate="tanh" if torch.jit.is_tracing() else "none")


def get_model():
    layers = torch.nn.Linear(16, 32), torch.nn.LayerNorm(32), Activation(), torch.nn.Linear(32, 20)
    return torch.nn.Sequential(*layers)


def get_inputs():
    return [torch.randn(4, 16)]
"""


@pytest.fixture
def wrong(torchtrip):
    Path("m.py").write_text(WRONG_GELU)
    return lambda *flags: torchtrip("check", "m.py", "--paths", "trace", "--json", "out.json", *flags)


@pytest.mark.slow
def test_the_guide_runs_as_it_says(torchtrip, executor):
    if reason := executor.why_unavailable("export+onnx"):
        pytest.skip(reason)
    Path("examples").symlink_to(ROOT / "examples")
    guide = (ROOT / "docs/gate.md").read_text()
    for example in ("huggingface/dinov2_small.py", "huggingface/smollm2.py"):
        assert Path("examples", example).read_text() in guide
    # benchmarks/gate.py runs the others, which download models.
    for line in re.findall(r"(?m)^(?:python|torchtrip) .*examples/gate.*", guide):
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        else:
            ran = torchtrip(*arguments)
            assert ran.status == ("# exits 1" in line), ran.out + ran.err
            assert ("Worst samples" in ran.out) == ("--metric" in line)
            assert ("provider-fallback" in ran.out) == ("CUDA" in line)


def test_the_first_wrong_layer_is_in_every_report(wrong):
    ran = wrong("--html", "gate.html", "--junit", "gate.xml")
    (result,) = ran.json()["results"]
    assert (ran.status, result["mismatch"]["module"]) == (1, "2")
    assert [layer["standing"] for layer in result["layers"]] == ["agrees", "agrees", "wrong", "inherits"]
    assert "m.py:5" in ran.out and "inherits" in ran.out
    assert "Activation" in ElementTree.tostring(ElementTree.parse("gate.xml").find(".//failure")).decode()
    page = Path("gate.html").read_text()
    assert "<svg" in page and "Activation" in page and "://" not in page.replace("http://www.w3.org", "")


def test_a_name_stays_text_in_the_page(torchtrip):
    Path("<b>m.py").write_text(WRONG_GELU)
    torchtrip("check", "<b>m.py", "--paths", "trace", "--html", "gate.html")
    assert "&lt;b&gt;m.py" in (page := Path("gate.html").read_text()) and "<b>m" not in page


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (("--atol", "1e-2"), 0),
        (("--atol", "1e-6", "--rtol", "1e-6"), 1),
        (("--metric", "cosine>=0.9999"), 0),
        (("--metric", "sqnr>=100"), 1),
        (("--metric", "top5", "--atol", "1e-6"), 1),
    ],
)
def test_a_tolerance_on_the_command_line_decides(wrong, flags, status):
    ran = wrong("--strict", *flags)
    assert ran.status == status and 1e-5 < ran.json()["results"][0]["errors"]["absolute"] < 1e-2


def test_a_flag_takes_the_place_of_the_files_tolerance(wrong):
    Path("m.py").write_text(WRONG_GELU + "ATOL = 1e-2\n")
    assert (wrong().status, wrong("--atol", "1e-7").status) == (0, 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--atol", "-1"), "0 or more"),
        (("--atol", "1,5"), "must be a number"),
        (("--metric", "cosine"), "Quote it for a shell"),
        (("--metric", "psnr>=3"), "not a metric"),
        (("--atol", "logits=1"), "names the output 'logits'"),
        (("--artifact", "absent.onnx"), "no such file"),
        (("--artifact", "m.py"), "no known format"),
    ],
)
def test_a_bad_setting_is_refused(wrong, flags, words):
    assert wrong(*flags).refused(words)


def test_a_saved_file_given_as_the_case_points_to_artifact(torchtrip):
    Path("model.onnx").write_bytes(bytes(6_000_000))
    ran = torchtrip("check", "model.onnx")
    assert ran.refused("--artifact") and "--max-file-size" not in ran.err


def test_vary_0_makes_only_the_files_calls(wrong):
    calls = [wrong("--atol", 1, *flags).json()["results"][0]["calls"] for flags in ((), ("--vary", 0))]
    assert calls == [[0, 1, 2], [0]]


def test_the_inputs_are_built_once(wrong):
    counting = "    with open('built', 'a') as file:\n        file.write('x')\n    return [torch"
    Path("m.py").write_text(WRONG_GELU.replace("    return [torch", counting))
    assert wrong().status == 1 and Path("built").read_text() == "x"


def test_minimize_starts_from_the_layer(torchtrip):
    Path("m.py").write_text(WRONG_GELU)
    assert torchtrip("minimize", "m.py", "--path", "trace", "-o", "small.py").status == 0
    assert "gelu" in (small := Path("small.py").read_text()) and "Linear" not in small


def test_an_interrupted_check_writes_what_it_has(start, model, wait_for, tmp_path):
    (tmp_path / "a.py").write_text(model("return x + 1"))
    waiting = model("open('waiting', 'w').close()\ntime.sleep(600)", top="import time")
    (tmp_path / "b.py").write_text(waiting)
    process = start("check", "a.py", "b.py", "--paths", "trace", "--jobs", 1, "--json", "out.json")
    wait_for((tmp_path / "waiting").exists)
    process.terminate()
    process.communicate(timeout=120)
    report = json.loads((tmp_path / "out.json").read_text())
    assert (process.returncode, report["finished"]) == (3, False)
    assert [(result["file"], result["verdict"]) for result in report["results"]] == [("a.py", "pass")]


@pytest.mark.slow
def test_a_check_that_runs_out_of_time_says_so_and_calls_nothing_wrong(torchtrip, model):
    top = "import time\nfrom torch.utils._python_dispatch import _get_current_dispatch_mode as is_rerun"
    Path("m.py").write_text(
        model("if is_rerun():\n    time.sleep(600)\nreturn x + torch.jit.is_tracing() * 2", top=top)
    )
    flags = "--paths", "trace", "--vary", 0, "--timeout", 3, "--json", "out.json", "--allow", "time-limit"
    ran = torchtrip("check", "m.py", *flags)
    (result,) = ran.json()["results"]
    assert (ran.status, result["verdict"], result["rule"]) == (1, "inconclusive", "time-limit"), ran.out


@pytest.mark.slow
def test_one_limit_holds_for_an_endless_data_set_which_shows_its_progress(torchtrip, model, monkeypatch):
    monkeypatch.setattr("torchtrip.harness.cli.terminal._LOG_SECONDS", 0.2)
    endless = "\n\ndef get_calls():\n    while True:\n        yield torch.rand(3)\n"
    Path("m.py").write_text(model("return x + 1") + endless)
    ran = torchtrip("check", "m.py", "--paths", "trace", "--timeout", 3)
    assert ran.status == 1 and "time-limit" in ran.out and re.search(r"trace, batch \d+", ran.err)
