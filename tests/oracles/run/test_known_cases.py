"""The cases whose verdicts are known, on the running torch."""

import csv
import importlib.util
import re
from pathlib import Path

import pytest
import torch

from torchtrip.oracles.types.verdicts import Verdict

CASES = Path(__file__).parents[2] / "cases"
VERSION = ".".join(torch.__version__.split(".")[:2])
# These end or spoil their process. The harness has workers for that, and its tests have these cases.
# Those of gate/ are there too, since they need the further calls of `check`.
FATAL = ("bugs/script_int_mod_zero_sigfpe.py", "maintained/", "recent/", "gate/")
ALLOWED = {
    "not-finding": {"pass", "unsupported", "inconclusive"},
    "not-pass": {"finding", "unsupported", "inconclusive"},
}


def rows():
    with open(CASES / "expected.tsv", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            verdicts = {
                **dict.fromkeys(row["seen_on"].split(","), row["verdict"]),
                **dict.fromkeys(row["passes_on"].split(","), "pass"),
            }
            if VERSION in verdicts and not row["file"].startswith(FATAL):
                marks = [pytest.mark.slow] * bool(
                    re.search("xla|onnx|strict|compile|xnnpack|large", row["path"] + row["file"])
                )
                yield pytest.param(row["file"], row["path"], verdicts[VERSION], marks=marks)


@pytest.mark.parametrize(("file", "path", "verdict"), list(rows()))
def test_the_expected_verdict(file, path, verdict, judge):
    result = judge((CASES / file).read_text(encoding="utf-8"), path)
    assert str(result.verdict) in ALLOWED.get(verdict, {verdict}), result.detail


@pytest.mark.slow
@pytest.mark.parametrize("path", ["trace", "script+freeze", "export"])
@pytest.mark.parametrize("file", sorted(CASES.glob("models/*.py")), ids=lambda file: file.stem)
def test_a_real_model_needs_no_wrapper(file, path, judge):
    text = file.read_text()
    if "transformers" in text and not importlib.util.find_spec("transformers"):
        pytest.skip("transformers is not installed")
    if path == "export" and not hasattr(torch.export.Dim, "AUTO"):
        pytest.skip("this torch cannot work out how these models relate their sizes")
    result = judge(text, path)
    if path == "script+freeze" and file.stem != "encoder":
        assert result.rule == ("script-no-source" if "transformers" in text else "script-overloaded-forward")
    else:
        assert result.verdict not in (Verdict.FINDING, Verdict.INVALID), result.detail
        assert {0, 1} <= set(result.calls)
