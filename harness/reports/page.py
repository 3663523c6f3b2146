"""A run as one HTML page that needs nothing beside it."""

from __future__ import annotations

import re
from pathlib import Path

import jinja2

from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.reports import coverage, overview, reached
from torchtrip.harness.reports.text import clock, plain
from torchtrip.oracles.types.records import Json

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: plain(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {"clock": clock, "parts": split_main_block}
_TEMPLATES.filters["spans"] = re.compile(r"(?<![`\w])`([^`]+)`(?![`\w])").split
_TEMPLATES.filters["events"] = lambda counts: [pair for pair in counts if not pair[0].endswith("checked")]


def render(template: str, **variables: object) -> str:
    return _TEMPLATES.get_template(template).render(variables)


def page(run: Json) -> str:
    paths = {path: facts for path, facts in run["paths"].items() if not facts["unavailable"]}
    return render(
        "page.html",
        run=run,
        overview=overview,
        paths=paths,
        most_cpu=max((sum(facts["cpu"].values()) for facts in paths.values()), default=0) or 1,
        plot=_plot(run),
        reached=reached.rows(run),
        packages=coverage.rows(run),
        growth=coverage.plot(run),
        coverage={part: _coverage(paths, part) for part in ("features", "operators")},
    )


def _plot(run: Json) -> Json:
    """Step lines in a box of 100 by 100, for all findings met and for the new ones."""
    met = [finding for finding in run["findings"] if finding["hits"]]
    end, top = max([run["seconds"], 1, *(finding["first_seen"] for finding in met)]), max(len(met), 1)

    def line(findings: list[Json]) -> str:
        times = sorted(finding["first_seen"] for finding in findings)
        steps = (f"H{100 * time / end:.2f}V{100 - 100 * (n + 1) / top:.2f}" for n, time in enumerate(times))
        return f"M0 100{''.join(steps)}H100"

    new = [finding for finding in met if finding["status"] == "new"]
    return {"top": top, "end": end, "all": line(met), "new": line(new), "counts": (len(met), len(new))}


def _coverage(paths: dict[str, Json], part: str) -> dict[str, list[int]]:
    names = sorted({name for facts in paths.values() for name in facts[part]}, key=str.lower)
    return {name: [facts[part].get(name, 0) for facts in paths.values()] for name in names}
