"""A run as JUnit XML: one test for each finding, and one for each path."""

from __future__ import annotations

import datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from torchtrip.harness.records import Json
from torchtrip.harness.reports.text import one_line, plain


def junit(run: Json) -> str:
    root = Element("testsuites")
    paths = [_path(path, facts, run["verdicts"][path]) for path, facts in run["paths"].items()]
    if run["problem"]:
        paths.append(_test("torchtrip.campaign", "campaign", "error", run["problem"], "problem"))
    for name, tests in (("findings", list(map(_finding, run["findings"]))), ("paths", paths)):
        suite = SubElement(
            root,
            "testsuite",
            name=f"torchtrip {name}",
            package="torchtrip",
            id=str(len(root)),
            # The schema demands a host, and allows no time zone.
            hostname="localhost",
            timestamp=datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S"),
            time=str(run["seconds"] if name == "paths" else 0),
            tests=str(len(tests)),
        )
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(total, str(sum(test.find(tag) is not None for test in tests)))
        properties = SubElement(suite, "properties")
        for key, value in {**run["environment"], "seed": run["seed"]}.items():
            SubElement(properties, "property", name=key, value=one_line(str(value)))
        suite.extend([*tests, Element("system-out"), Element("system-err")])
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _test(
    group: str, name: str, outcome: str | None, message: str = "", kind: str = "", text: str = ""
) -> Element:
    test = Element("testcase", classname=one_line(group), name=one_line(name), time="0")
    if outcome:
        child = SubElement(test, outcome, message=one_line(message))
        if outcome != "skipped":
            child.set("type", kind)
            child.text = plain(text)
    return test


def _finding(finding: Json) -> Element:
    outcome = "failure" if finding["fails_run"] else None if finding["status"] == "fixed" else "skipped"
    text = f"{finding['file']}\n\n{finding['detail']}\n\n{finding['code']}"
    message = f"{finding['status']}: {finding['title']}"
    return _test(f"torchtrip.{finding['blamed']}", finding["id"], outcome, message, finding["kind"], text)


def _path(path: str, facts: Json, verdicts: dict[str, int]) -> Element:
    """A path that compared little or nothing is skipped: it is no pass, and only findings fail the job."""
    compared = verdicts["pass"] + verdicts["finding"]
    reason = facts["unavailable"] or f"it compared {compared} of {sum(verdicts.values())} cases"
    return _test("torchtrip.paths", path, None if compared and not facts["collapsed"] else "skipped", reason)
