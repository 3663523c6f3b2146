import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.reports.bundle import write_bundle
from torchtrip.harness.reports.issue import issue_text
from torchtrip.harness.reports.overview import has_collapsed
from torchtrip.harness.reports.run_format import Run
from torchtrip.harness.triage.explaining import Explanation
from torchtrip.oracles.types import records

HOSTILE = "</script></textarea><img src=x onerror=\"document.title='owned'\">"
HOSTILE += " \x1b[31mred\x1b]0;t\x07 ``` | [b]x[/b] ]]>"
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\x07", "\\x07")


@pytest.fixture
def run(cases, entry):
    """A real run, with hostile text in its worst finding and one collapsed path."""
    run = records.dump(records.load(Run, json.loads((cases / "run.json").read_text())))
    hostile = entry(title=HOSTILE, detail=HOSTILE, expected=HOSTILE, actual=HOSTILE)
    code = f"import torch\n# {HOSTILE}\n"
    run["findings"][0] |= {
        "code": code,
        "issue": issue_text(hostile, code),
        "status": "new",
        "fails_run": True,
    }
    run["findings"][0] |= dict.fromkeys(("title", "detail", "expected", "actual"), HOSTILE)
    run["verdicts"]["trace"] |= {"pass": 1, "finding": 0, "unsupported": 99}
    run["paths"]["trace"]["collapsed"] = has_collapsed(run["verdicts"]["trace"])
    return run


@pytest.fixture
def reports(run, tmp_path):
    return write_bundle(run, tmp_path / "reports").parent


def test_junit_fails_just_the_findings_that_fail_the_run(run, reports):
    root = ElementTree.parse(reports / "junit.xml").getroot()
    failed = {test.get("name"): test.find("failure") for test in root.findall(".//testcase[failure]")}
    assert set(failed) == {finding["id"] for finding in run["findings"] if finding["fails_run"]}
    assert SHOWN in failed[run["findings"][0]["id"]].text
    assert int(root[0].get("failures")) == len(failed)
    assert root.find(".//testcase[@name='trace']/skipped") is not None


def test_a_damaged_entry_is_an_error_in_junit(run, tmp_path):
    write_bundle(run | {"damaged": {"cut": "finding.json is not JSON"}}, tmp_path)
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='cut']/error") is not None


def test_junit_validates_against_the_common_schema(reports):
    if not (schema := os.environ.get("JUNIT_SCHEMA")):
        pytest.skip("set JUNIT_SCHEMA to the path of junit-10.xsd, as .ci/run does")
    pytest.importorskip("xmlschema").validate(reports / "junit.xml", schema)


def test_markdown_keeps_text_as_text(run, reports):
    summary = (reports / "summary.md").read_text()
    for text in (summary, run["findings"][0]["issue"]):
        page = MarkdownIt("commonmark").enable("table").render(text)
        assert "<img" not in page and "</script>" not in page and "\x1b" not in page
        assert "&lt;/script&gt;" in page
    assert "Comparisons on trace have collapsed: 1 of" in summary


def test_the_terminal_keeps_text_as_text(torchtrip, entry, model):
    Corpus.writable(Path("corpus")).add(entry(title=HOSTILE), model("return x"))
    assert SHOWN in torchtrip("corpus", "list").out
    Path("m.py").write_text(model(f"if torch.jit.is_tracing():\n    raise TypeError({HOSTILE!r})\nreturn x"))
    printed = torchtrip("check", "m.py", "--paths", "trace").out
    assert "</script>" in printed and "[b]x[/b]" in printed and "\x1b" not in printed


def test_report_reads_an_earlier_releases_run_and_keeps_unknown_fields(torchtrip, cases):
    run = json.loads((cases / "run.json").read_text())
    run["later"] = run["findings"][1]["later"] = {"a": [1]}
    Path("run.json").write_text(json.dumps(run))
    again = torchtrip("report", "run.json").json("reports/run.json")
    assert all(again[name] == value for name, value in run.items() if name not in ("findings", "paths"))
    assert all(facts.items() <= again["paths"][path].items() for path, facts in run["paths"].items())
    assert all(
        old.items() <= new.items() for old, new in zip(run["findings"], again["findings"], strict=True)
    )


def test_likely_duplicates_are_grouped_and_none_is_hidden(run, tmp_path):
    def new(name, *like):
        similar = [{"id": other, "title": f"title of {other}"} for other in like]
        return run["findings"][0] | {"id": name, "title": f"title of {name}", "similar": similar}

    run["findings"] = [new("echo", "old"), new("head", "twin"), new("twin", "head"), new("alone")]
    # One that was seen only once fails nothing, and must not stand for those that do.
    run["findings"].insert(0, new("once", "head") | {"fails_run": False})
    write_bundle(run, tmp_path)
    rows = [line for line in (tmp_path / "summary.md").read_text().splitlines() if line.startswith("|")]
    found = [re.findall(r"`(\w+)`", row) for row in rows]
    assert [names for names in found if names][:3] == [["head", "twin", "once"], ["alone"], ["echo", "old"]]
    page = (tmp_path / "index.html").read_text()
    assert re.findall(r'class="finding" id="(\w+)"', page) == ["head", "twin", "once", "alone", "echo"]


def test_the_cases_of_hits_replace_an_earlier_runs(run, tmp_path):
    for name in ("earlier", "../later"):
        run["findings"][0] |= {"id": name, "examples": [{"path": "xla", "code": "x = 1\n"}]}
        write_bundle(run, tmp_path)
    (file,) = tmp_path.glob("hits/*/*")
    assert "later" in file.parent.name and file.read_text().endswith("xla.\nx = 1\n")


@pytest.mark.parametrize("lines", [10, 8_000, 50_000])
def test_an_issue_fits_githubs_limit_and_graphs_give_way_first(entry, lines):
    source, graph = "x = 1\n" * lines, "%1 = aten::add(%0)\n" * 9_000
    text = issue_text(entry(), source, Explanation(graph_before=graph, graph_after=graph))
    assert len(text) <= 65_536 and "### Versions" in text and (source in text) == (lines < 50_000)


def test_report_refuses_other_json(torchtrip):
    Path("other.json").write_text("{}")
    assert torchtrip("report", "other.json").refused("was not written by")
    assert torchtrip("report").refused("cannot read reports/run.json")


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_in_chromium(run, reports, width):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context(viewport={"width": width, "height": 800}, offline=True)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((reports / "index.html").as_uri())

        first = page.locator("main section").first.locator("details.finding").first
        assert first.locator(".title").inner_text() == first.locator("pre.actual").inner_text() == SHOWN
        assert page.locator("img").count() == 0 and page.title().startswith("torchtrip: ")
        first.get_by_role("button", name="Copy issue text").click()
        first.get_by_role("button", name="Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == run["findings"][0]["issue"]
        assert "trace have collapsed" in page.get_by_role("alert").inner_text()
        page.get_by_label("Filter by name").fill("in-place")
        shown = page.locator(".matrix tbody tr:visible th").all_inner_texts()
        assert shown and all("in-place" in name for name in shown)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert len(requests) == 1 and not errors
        browser.close()


def test_the_workflow_passes_actionlint(cases):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    subprocess.run(["actionlint", cases.parents[1] / ".github/workflows/nightly.yml"], check=True)
