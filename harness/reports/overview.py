"""What the terminal, the job summary and the page all say of a run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torchtrip.harness.reports.text import clock, count
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.upstream import SET_ASIDE

VERDICTS = ("pass", "finding", "unsupported", "inconclusive", "invalid")
PATH_HEADINGS = ("path", "sent", "compared", *VERDICTS)
CHANGE_HEADINGS = ("changed", "cases that ran it", "cases that ran a changed line")
# A healthy path compares over 80% of its cases. Below half, with enough cases to tell, something is broken.
_COLLAPSED_SHARE, _ENOUGH_CASES = 0.5, 20
_NEW_WAY = "of a known cause"


def compared(verdicts: dict[str, int]) -> int:
    return verdicts["pass"] + verdicts["finding"]


def has_collapsed(verdicts: dict[str, int]) -> bool:
    sent = sum(verdicts.values())
    return sent >= _ENOUGH_CASES and compared(verdicts) < _COLLAPSED_SHARE * sent


def _status(finding: Json) -> str:
    return _NEW_WAY if finding["status"] == "new" and finding["same_cause_as"] else str(finding["status"])


def headline(run: Json) -> str:
    statuses = Counter(map(_status, run["findings"]))
    news = [count(statuses[s], f"{s} finding") for s in ("regressed", "new") if statuses[s]]
    if news:
        return " and ".join(news)
    if not any(map(compared, run["verdicts"].values())):
        return "Nothing was compared"
    waiting = count(run["unreduced"], "failure is", "failures are")
    return f"Nothing new so far: {waiting} not reduced yet" if run["unreduced"] else "Nothing new"


def scope(run: Json) -> str:
    versions = " and ".join(map(_build, run["environments"]))
    if run["baseline"]:
        versions += f" against {_build(run['baseline'])}"
    comparisons = count(sum(map(compared, run["verdicts"].values())), "comparison")
    cases, time = count(run["cases"], "case"), clock(run["seconds"])
    return f"{cases} and {comparisons} in {time} on torch {versions}, seed {run['seed']}."


def _build(environment: dict[str, str]) -> str:
    return environment["torch"] + (f" (build {environment['build']})" if "build" in environment else "")


def change_rows(run: Json) -> list[tuple[str, int, int]]:
    """What never ran comes first, since nothing is known of it."""
    rows = (
        (":".join(filter(None, (c["file"], c["function"]))), c["runs"], c["line_runs"])
        for c in run["changed"]
    )
    return sorted(rows, key=lambda row: (row[2], row[1], row[0]))


def changed_culprit(finding: Json) -> str | None:
    return next((part for part in finding["culprit"][-1:] if ".py:" in part), None)


def totals(run: Json) -> str:
    statuses = Counter(map(_status, run["findings"]))
    others = "".join(f", {statuses[s]} {s}" for s in (_NEW_WAY, "regressed", "fixed") if statuses[s])
    left = f" Left for the next run to reduce: {run['unreduced']}." if run["unreduced"] else ""
    return f"Findings: {statuses['new']} new, {statuses['known']} known{others}.{left}"


def path_rows(run: Json) -> list[tuple[Any, ...]]:
    return [
        (path, sum(verdicts.values()), compared(verdicts), *(verdicts[name] for name in VERDICTS))
        for path, verdicts in run["verdicts"].items()
        if not run["paths"][path]["unavailable"]
    ]


def unavailable(run: Json) -> list[str]:
    missing = defaultdict(list)
    for path, facts in run["paths"].items():
        missing[facts["unavailable"]].append(path)
    return [f"Unavailable: {', '.join(paths)}. {reason}" for reason, paths in missing.items() if reason]


def warnings(run: Json) -> list[str]:
    found = [f"The campaign ended early: {run['problem']}"] if run["problem"] else []
    if run["stopped"] == "interrupted":
        found.append("The campaign was interrupted. --resume carries it on.")
    for path, facts in run["paths"].items():
        if facts["collapsed"]:
            verdicts, commonest = run["verdicts"][path], Counter(facts["rules"]).most_common(1)
            why = f" The commonest reason is {commonest[0][0]}." if commonest else ""
            share = f"{compared(verdicts)} of {sum(verdicts.values())} cases"
            found.append(f"Comparisons on {path} have collapsed: {share}.{why}")
        for name, number in facts["counts"].items():
            if (other := name.removeprefix(SET_ASIDE)) != name:
                cases = count(number, "case was", "cases were")
                found.append(f"On {path}, {cases} set aside for bugs of {other}. Fuzz that path to see them.")
    if run["baseline"] and not run["changed"]:
        found.append("No changed function was aimed at, so the campaign may not have run the change at all.")
    if idle := sum(not row["line_runs"] for row in run["changed"]):
        found.append(
            f"No case ran the changed lines of {count(idle, 'function')}. Nothing is known of those."
        )
    found += [f"The entry {name} was skipped: {reason}" for name, reason in run["damaged"].items()]
    found += [equal_keys(names) for names in run["equal_keys"]]
    found += [f"Shard {shard} has no report." for shard in run["missing_shards"]]
    if run["unreplayed"]:
        found.append(
            f"{count(run['unreplayed'], 'entry was', 'entries were')} not replayed for lack of time."
        )
    if transient := run["passing_troubles"]:
        found.append(
            f"{count(transient, 'case')} timed out or got killed only once. The machine may be overloaded."
        )
    if run["internal_errors"]:
        found.append("Some cases or tasks were lost to errors: see `internal_errors` in the JSON.")
    return found


def equal_keys(names: Sequence[str]) -> str:
    return f"The entries {' and '.join(names)} have one key. `torchtrip corpus fold` joins them."


@dataclass
class Group:
    """Findings that are possibly one bug."""

    findings: list[Json]
    # The older entry that they resemble, with its `id` and `title`.
    known: Json | None = None


def groups(findings: list[Json]) -> list[Group]:
    """All but the known ones: regressed, new, new but like an older entry, and fixed."""
    new = [finding for finding in findings if finding["status"] == "new"]
    ids = {finding["id"] for finding in new}
    group_of: dict[str, Group] = {}
    found: list[Group] = []
    # A group shows its first member, which must not be one that fails nothing.
    for finding in sorted(new, key=lambda finding: not finding["fails_run"]):
        known = next((other for other in finding["similar"] if other["id"] not in ids), None)
        names = [known["id"]] if known else [other["id"] for other in finding["similar"]]
        if finding["same_cause_as"] in ids:
            known, names = None, [finding["same_cause_as"]]
        if cause := changed_culprit(finding):
            known, names = None, [cause]
        suspect = re.sub(r":\d+ in ", ":", next(iter(finding["suspects"]), ""))
        names += [suspect] if suspect and not known else []
        group = next((group_of[name] for name in names if name in group_of), None)
        if group is None:
            found.append(group := Group([], known))
        group.findings.append(finding)
        group_of[cause or (known["id"] if known else finding["id"])] = group_of[finding["id"]] = group
        if suspect and not known:
            group_of.setdefault(suspect, group)
    regressed, fixed = ([Group([f]) for f in findings if f["status"] == s] for s in ("regressed", "fixed"))
    return [*regressed, *sorted(found, key=lambda group: group.known is not None), *fixed]


def labels(finding: Json) -> list[str]:
    state = "flaky" if finding["flaky"] else "" if finding["minimized"] else "unreduced"
    return list(filter(None, (_status(finding), finding["rank"], state)))
