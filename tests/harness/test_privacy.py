"""Which texts lose their paths, and which cases count as private."""

from pathlib import Path

import pytest

from torchtrip.harness import privacy
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.triage.describing import publishable
from torchtrip.oracles.types.mismatch import Mismatch, Phase, Value
from torchtrip.oracles.types.verdicts import Kind

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/ada/My Models/net.py", line 3', 'File "net.py", line 3'),
        ("# /srv/ada/lib/net.py:12:8", "# net.py:12:8"),
        ("/opt/env/lib/python3.11/site-packages/torch/nn/init.py(7): f", "torch/nn/init.py(7): f"),
        (
            'FAILED at "/build/pytorch/aten/src/ATen/core/ivalue.h":9',
            'FAILED at "aten/src/ATen/core/ivalue.h":9',
        ),
        ("/home/ada/torch/secret/net.py", "net.py"),
        ("/home/ada/envs/nightly/bin/python has no torch", "... has no torch"),
        ("g++ -I/home/ada/env/include -o /tmp/x/k.so", "g++ -I... -o k.so"),
        ("cannot open '/home/ada'", "cannot open '...'"),
        ("see file:///home/ada/report.html", "see file://report.html"),
    ],
)
def test_an_absolute_path_is_cut_to_its_last_part(text, shown):
    assert privacy.without_paths(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com/pytorch/pytorch/blob/main/torch/nn/init.py",
        "../corpus/a/case.py and code/__torch__/case.py",
        "%/encoder/layer.0/MatMul_output_0 = MatMul(%x) name='/encoder/Add'",
        "x / y / z, (a)/tmp/b and </summary></details>",
    ],
)
def test_other_slashes_stay(text):
    assert privacy.without_paths(text) == text


@pytest.mark.parametrize(
    "source",
    [
        "import os",
        "import helper.layers",
        "from . import helper",
        "from helper import *",
        "import torch\nx = torch.jit.load(name)",
        "import numpy as np\nx = np.genfromtxt(name)",
        "from torch import load",
        "from transformers import AutoModel\nAutoModel.from_pretrained(name)",
        "text = open(name).read()",
    ],
)
def test_a_case_that_may_read_from_outside_is_private(source):
    assert privacy.is_private(source)


def test_the_known_cases_and_the_shipped_corpus_are_public_and_hold_no_path():
    cases = (ROOT / "tests" / "cases" / name for name in ("bugs", "maintained", "models", "hidden"))
    files = [file for folder in (ROOT / "corpus", *cases) for file in folder.rglob("*.*")]
    texts = {file: file.read_text() for file in files if file.suffix in (".py", ".json")}
    assert len(texts) > 900
    assert not [file for file, text in texts.items() if file.suffix == ".py" and privacy.is_private(text)]
    assert not [file for file, text in texts.items() if privacy.without_paths(text) != text]


def test_a_flaky_entry_does_not_keep_a_private_case_that_ran_before_it(tmp_path, entry, model):
    public = model("return x")
    added = Corpus.writable(tmp_path).add(entry(), public, [privacy.marked(model("return -x")), public])
    assert [file.read_text() for file in (tmp_path / added.id / "ran-before").iterdir()] == [public]


def test_an_entry_of_an_earlier_release_is_private_if_its_case_reads_a_file(entry, model):
    stored = entry(origin="added", title="", detail="expected 7391.25")
    shown, source = publishable(stored, model("return x", 'torch.load("/home/ada/x.pt")'))
    assert shown.private and "7391" not in shown.to_text() and "ada" not in source
    assert publishable(stored, model("return x")) == (stored, model("return x"))


def test_the_class_of_a_users_value_is_left_out():
    sides = {"expected": Value("Diagnosis", ("Diagnosis.A",)), "actual": Value("int", ("1",))}
    hidden = privacy.mismatch_without_values(Mismatch(Kind.STRUCTURE, "script", Phase.CALL, 0, **sides))
    assert "Diagnosis" not in repr(hidden) and hidden.actual.type == "int"
