"""The known answers that need a process of their own, or the further calls of `check`."""

import csv
from pathlib import Path

import pytest

from torchtrip.harness.case_file import read_case
from torchtrip.harness.workers.executor import Fresh

CASES = Path(__file__).parents[2] / "cases"
ALLOWED = {
    "not-finding": ("pass", "unsupported", "inconclusive"),
    "not-pass": ("finding", "unsupported", "inconclusive"),
}
ROWS = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if row["file"].startswith(("maintained/", "recent/"))],
    ids=lambda row: row["file"],
)
def test_the_expected_verdict(row, executor):
    version = ".".join(str(executor.build.release).split(".")[:2])
    verdicts = {
        **dict.fromkeys(row["passes_on"].split(","), "pass"),
        **dict.fromkeys(row["seen_on"].split(","), row["verdict"]),
    }
    if version not in verdicts or executor.why_unavailable(row["path"]):
        pytest.skip("there is no known answer here")
    result = Fresh(executor).blame(read_case(str(CASES / row["file"])), row["path"])
    assert result.verdict in ALLOWED.get(verdicts[version], [verdicts[version]]), result.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", [row for row in ROWS if row["file"].startswith("gate/")], ids=lambda row: row["file"]
)
def test_the_gates_verdict(row, executor, torchtrip):
    version = ".".join(str(executor.build.release).split(".")[:2])
    if version not in row["seen_on"].split(",") or executor.why_unavailable(row["path"]):
        pytest.skip("there is no known answer here")
    ran = torchtrip("check", CASES / row["file"], "--paths", row["path"], "--json", "out.json")
    (result,) = ran.json()["results"]
    allowed = ALLOWED.get(row["verdict"], [row["verdict"]])
    assert result["verdict"] in allowed and ran.status == (row["verdict"] != "pass"), ran.out
    assert result["kind"] == "value" or row["verdict"] != "finding"
    assert ("give a larger example" in ran.out) == ("size_one" in row["file"])
