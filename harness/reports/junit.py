"""JUnit XML. A campaign has a test for each finding and each path, and a check one for each result."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from torchtrip.harness.check.checking import Checked
from torchtrip.harness.reports import gate, overview
from torchtrip.harness.reports.text import one_line, plain
from torchtrip.oracles.types import words
from torchtrip.oracles.types.layers import at_fault
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.verdicts import Verdict


def junit(run: Json) -> str:
    paths = [_path(path, facts, run["verdicts"][path]) for path, facts in run["paths"].items()]
    if run["problem"]:
        paths.append(_test("torchtrip.campaign", "campaign", "error", run["problem"], "problem"))
    findings = list(map(_finding, run["findings"]))
    findings += [
        _test("torchtrip.corpus", name, "error", why, "damaged") for name, why in run["damaged"].items()
    ]
    suites = [("findings", findings, 0), ("paths", paths, run["seconds"])]
    return _document(suites, {**run["environment"], "seed": run["seed"]})


def of_check(checked: Sequence[Checked], problem: str | None, seconds: float) -> str:
    """What fails the command is a failure here. Any other verdict but `pass` is skipped."""
    releases = list(dict.fromkeys(item.torch for item in checked))
    tests = [_result(item, len(releases) > 1) for item in checked]
    tests += [_test("torchtrip", "check", "error", problem, "problem")] if problem else []
    facts = {"torch": ", ".join(releases)}
    for item in checked:
        for name, texts in (("waived", item.waivers), ("tried", item.result.tried)):
            facts.update({f"{name}: {item.file} on {item.result.path}": "; ".join(texts)} if texts else {})
    return _document([("check", tests, round(seconds, 1))], facts)


def _result(item: Checked, names_torch: bool) -> Element:
    result = item.result
    outcome = "failure" if item.fails else None if result.verdict is Verdict.PASS else "skipped"
    lines = [result.detail, *([words.worst_error(result.errors)] if result.errors else []), *result.notes]
    lines += gate.samples(result)
    if layer := at_fault(result.layers):
        headings, rest = gate.short_table(result.layers)
        rows = (headings, *rest)
        lines += [f"{words.fault_label(layer)}: {words.layer(layer)}", *map("\t".join, rows)]
    name = f"{result.path} on torch {item.torch}" if names_torch else result.path
    message = "; waived by ".join((f"{result.verdict}: {result.detail}", *item.waivers))
    kind = str(result.kind or result.rule or result.verdict)
    return _test(item.file, name, outcome, message, kind, "\n".join(lines))


def _document(suites: Sequence[tuple[str, list[Element], float]], facts: Json) -> str:
    root = Element("testsuites")
    for name, tests, seconds in suites:
        suite = SubElement(
            root,
            "testsuite",
            name=f"torchtrip {name}",
            package="torchtrip",
            id=str(len(root)),
            # The schema demands a host, and allows no time zone.
            hostname="localhost",
            timestamp=datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S"),
            time=str(seconds),
            tests=str(len(tests)),
        )
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(total, str(sum(test.find(tag) is not None for test in tests)))
        properties = SubElement(suite, "properties")
        for key, value in facts.items():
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
    compared = overview.compared(verdicts)
    reason = facts["unavailable"] or f"it compared {compared} of {sum(verdicts.values())} cases"
    return _test("torchtrip.paths", path, None if compared and not facts["collapsed"] else "skipped", reason)
