"""The known bugs of the maintained stack, each in a new process: some corrupt it."""

import csv
from pathlib import Path

import pytest

from torchtrip.harness.case_file import read_case

CASES = Path(__file__).parents[2] / "cases"
ROWS = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", [row for row in ROWS if row["file"].startswith("maintained/")], ids=lambda row: row["file"]
)
def test_the_expected_verdict(row, runner):
    version = ".".join(runner.label.split(".")[:2])
    verdicts = {
        **dict.fromkeys(row["passes_on"].split(","), "pass"),
        **dict.fromkeys(row["seen_on"].split(","), "finding"),
    }
    if version not in verdicts or runner.why_unavailable(row["path"]):
        pytest.skip("there is no known answer here")
    result = runner.run(read_case(str(CASES / row["file"])), row["path"])
    assert result.verdict == verdicts[version], result.detail
