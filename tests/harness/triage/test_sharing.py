"""What a user's case reads from outside stays out of entries and reports."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import torch

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reducer.made_up import with_made_up_values
from torchtrip.harness.workers.interpreter import Interpreter

pytestmark = pytest.mark.slow

SECRET = 7391.25
LARGE, ONLY_THE_SECRET, NAMING = "return torch.sin(x)", "return torch.cos(x)", "return torch.einsum(name, x)"
# Under the tracer, sin is wrong for any large value, cos only for the secret, and einsum quotes its equation.
FAULTS = f"""
import torch

sin, cos = torch.sin, torch.cos
torch.sin = lambda x: sin(x) + 3 * (x > 1000) if torch.jit.is_tracing() else sin(x)
torch.cos = lambda x: cos(x) + 3 * (x == {SECRET}) if torch.jit.is_tracing() else cos(x)


def einsum(equation, x):
    if torch.jit.is_tracing() and len(equation) > 5:
        raise ValueError(f"the equation {{equation}} is too long")
    return x + 1


torch.einsum = einsum
"""
LIBRARY = "def price(x):\n    return x.pow(2) + (False + x)  # the margin trick\n"


@pytest.fixture(scope="module")
def interpreter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    (folder / "sitecustomize.py").write_text(FAULTS)
    (folder / "pricing.py").write_text(LIBRARY)
    faulty = Interpreter(None, {"PYTHONPATH": str(folder)})
    close, faulty.close = faulty.close, lambda: None
    yield faulty
    close()


def weighted(body, loading, top=""):
    return (
        f"import torch\n{top}\n\nclass Model(torch.nn.Module):\n    def __init__(self):\n"
        f"        super().__init__()\n        self.layer = torch.nn.Linear(1, 1, bias=False)\n"
        f"        self.layer.load_state_dict({loading})\n\n"
        f"    def forward(self, x):\n        x = self.layer(x)\n        {body}\n\n\n"
        "def get_inputs():\n    return [torch.ones(1)]\n"
    )


@pytest.fixture
def added(torchtrip, tmp_path):
    """Adds a case. Gives its entry, its case.py, and all else that torchtrip writes and shows of it."""
    torch.save(torch.tensor([SECRET, SECRET + 1, SECRET + 2]), tmp_path / "patients.pt")
    torch.save(torch.arange(600) + SECRET, tmp_path / "many.pt")
    torch.save({"weight": torch.tensor([[SECRET]])}, tmp_path / "weights.pt")
    Path("house.py").write_text(f"import torch\nRATES = torch.tensor([{SECRET}, 1.5])\nRATE = {SECRET}\n")

    def add(source, *options, path="trace"):
        Path("m.py").write_text(source.replace("HERE", str(tmp_path)))
        ran = torchtrip("corpus", "add", "m.py", "--path", path, "--jobs", 1, *options)
        assert ran.status == 0, ran.err
        corpus = Corpus(Path("corpus"))
        (entry,) = corpus.entries.values()
        replayed = torchtrip("replay", "corpus", "--jobs", 1, "--json", "out.json")
        assert [result["status"] for result in replayed.json()["results"]] == ["known"]
        shown = torchtrip("show", entry.id, "--corpus", tmp_path / "corpus")
        assert shown.status == 0
        texts = ran.out, replayed.out, Path("out.json").read_text(), shown.out, entry.id, entry.to_text()
        return entry, corpus.source(entry), "\n".join(texts)

    return add


def assert_clean(text):
    assert not re.findall(rf".{{0,60}}(?:739[0-9]|7\.39|{Path.cwd().parent}|site-packages).{{0,20}}", text)


@pytest.mark.parametrize(
    ("body", "inputs", "top"),
    [
        (LARGE, 'torch.load("HERE/patients.pt")', ""),
        (LARGE, 'DATA["x"]', 'DATA = {"x": torch.load("many.pt")}'),
        (LARGE, 'torch.tensor([float(os.environ.get("RATE", open("house.py").read()[-8:]))])', "import os"),
        (LARGE, "RATES", "from house import RATES"),
        (f"x = x + house.RATE\n{LARGE}", "torch.zeros(2)", "import house"),
    ],
)
def test_made_up_values_stand_in_for_outside_data(added, model, body, inputs, top):
    entry, source, texts = added(model(body, inputs, top=top))
    assert_clean(source + texts)
    assert not entry.private and "return torch.sin(x)" in texts and "house" not in source


def test_made_up_values_stand_in_for_weights(added):
    entry, source, texts = added(weighted(LARGE, 'torch.load("HERE/weights.pt")'))
    assert_clean(source + texts)
    assert not entry.private


def test_a_layer_of_a_users_library_keeps_its_options(added):
    Path("net.py").write_text(
        'import torch\nbuild = lambda: torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3, padding="valid"))\n'
    )
    top = "import torch\nimport net\n\ndef get_model():\n    return net.build()\n\n"
    case = f"{top}def get_inputs():\n    return [torch.load('many.pt').reshape(1, 1, 20, 30)]\n"
    entry, source, texts = added(case, path="script+optimize")
    assert_clean(source + texts)
    assert not entry.private and 'padding="valid"' in source


@pytest.mark.parametrize("file", ["patients.pt", "many.pt"])
def test_a_failure_that_needs_the_data_is_kept_as_private(added, model, torchtrip, file):
    entry, source, texts = added(model(ONLY_THE_SECRET, f'torch.load("HERE/{file}")'))
    assert_clean(texts)
    assert entry.private and str(SECRET) in source and str(Path.cwd()) not in source

    subprocess.run(["git", "init", "-q"], check=True)
    untracked = subprocess.check_output(["git", "status", "--short", "-uall", "corpus"], text=True)
    assert not untracked

    # The case now reads nothing, and is still private.
    again = torchtrip("corpus", "add", f"corpus/{entry.id}/case.py", "--corpus", "other", "--jobs", 1)
    assert_clean(again.out)
    assert [other.private for other in Corpus(Path("other")).entries.values()] == [True]


def test_a_campaign_reports_nothing_of_a_private_entry(added, model, torchtrip, tmp_path):
    entry, _, _ = added(model(ONLY_THE_SECRET, 'torch.load("patients.pt")'))
    assert torchtrip("corpus", "mark", entry.id, "fixed").status == 0
    options = "--paths", "trace", "--cases", 1, "--seed", 1, "--jobs", 1, "--corpus", tmp_path / "corpus"
    assert torchtrip("nightly", *options, "--reports", "reports").status == 1
    findings = json.loads(Path("reports/run.json").read_text())["findings"]
    assert [Path(f["file"]).exists() for f in findings if f["status"] == "regressed"] == [True]
    for file in Path("reports").glob("*.*"):
        assert_clean(file.read_text())


def test_an_error_does_not_quote_the_data(added, model):
    Path("name.txt").write_text("Lovelace")
    entry, _, texts = added(model(NAMING, top='name = open("name.txt").read()'))
    assert entry.private and "ValueError" in entry.title and "lovelace" not in texts.lower()


def test_the_source_of_a_users_library_is_not_shown(added, model):
    entry, _, texts = added(model("return pricing.price(x)", top="import pricing"))
    assert_clean(texts)
    assert entry.private and "margin" not in texts


def test_a_case_that_is_kept_as_it_is_is_private_if_it_reads_a_file(added, model):
    entry, source, texts = added(model(LARGE, 'torch.load("HERE/patients.pt")'), "--no-minimize")
    assert_clean(texts)
    assert entry.private and "patients.pt" in source


def test_a_self_contained_case_keeps_its_values_and_loses_only_paths(added, model):
    source = model(ONLY_THE_SECRET, f"torch.tensor([{SECRET}])", top="# From HERE/notes.py")
    entry, source, texts = added(source, "--no-minimize")
    assert not entry.private and str(SECRET) in source and source in texts
    assert "# From notes.py" in source and str(Path.cwd()) not in texts and "graph after" in texts


def test_a_minimized_case_is_marked_so_that_adding_it_later_leaks_nothing(added, model, torchtrip):
    Path("big.py").write_text(model(ONLY_THE_SECRET, 'torch.load("patients.pt")'))
    assert torchtrip("minimize", "big.py", "--path", "trace", "--jobs", 1).status == 0
    entry, _, texts = added(Path("big.min.py").read_text())
    assert_clean(texts)
    assert entry.private


def test_a_long_list_of_plain_numbers_is_taken_for_data():
    source = "import torch\n\nLABELS = [0, 1, 1, 0, 1, 0, 0, 1, 1]\nDIMS = [1, 0]\n"
    assert with_made_up_values(source, "", lambda text: True, lambda request: None) is None
    assert with_made_up_values(source, source, lambda text: True, lambda request: None) == source
