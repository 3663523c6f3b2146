import json

from torchtrip.harness.reports import reached
from torchtrip.harness.reports.joining import join
from torchtrip.harness.reports.markdown import markdown
from torchtrip.harness.reports.page import page
from torchtrip.harness.reports.run_format import Run
from torchtrip.oracles.types import records


def run_with(cases, **reach):
    fields = json.loads((cases / "run.json").read_text()) | {"reached": {"onnx": {"operators": reach}}}
    return records.dump(records.load(Run, fields))


def test_the_paths_of_one_backend_are_counted_together():
    counts = {
        "compile": {"lowerings: a": 2, "lowerings: b": 0, "lowerings: c: d": 0},
        "compile:dynamic=true": {"lowerings: a": 0, "lowerings: b": 1},
        "compile:backend=eager:dynamic=true": {"handlers: a": 0},
        "trace": {},
    }
    assert reached.by_backend(counts) == {
        "inductor": {"lowerings": {"reached": ["a", "b"], "missed": ["c: d"]}},
        "eager": {"handlers": {"reached": [], "missed": ["a"]}},
    }


def test_a_gap_of_joined_shards_is_one_that_all_of_them_have(cases):
    shards = (
        run_with(cases, reached=["a"], missed=["b", "c"]),
        run_with(cases, reached=["b"], missed=["a", "c"]),
    )
    assert join(shards)["reached"] == {"onnx": {"operators": {"reached": ["a", "b"], "missed": ["c"]}}}


def test_both_reports_give_the_share_and_the_gaps_as_text(cases):
    run = run_with(cases, reached=["a", "b"], missed=["<i>x|y"])
    assert "| `onnx` | `operators` | 66% (2 of 3) | `<i>x\\|y` |" in markdown(run)
    assert "66%&nbsp;of&nbsp;3" in page(run)
    assert "&lt;i&gt;x|y" in page(run)
