"""The kinds of file that commands write. A file is replaced only by a later output of its own kind."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from torchtrip.harness import files
from torchtrip.harness.problems import BadInput

# A case has no other sign of who wrote it. These do not name torchtrip, since a case needs only torch.
MINIMIZED_MARK, GENERATED_MARK = "# Minimized automatically.\n", "# Generated automatically.\n"
HIT_HEADING = "# Failed on "


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    # The signs of an earlier output, at its start and in its whole text.
    start: str
    fits: Callable[[str], bool] = lambda text: True


def _are_results(text: str) -> bool:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return False
    # An entry's finding.json has a format too.
    return "format" in fields and not {"environment", "results", "entries", "features"}.isdisjoint(fields)


JSON = Format("JSON results", ".json", "{", _are_results)
JUNIT = Format("JUnit results", ".xml", "<?xml", lambda text: '<testsuite name="torchtrip ' in text)
HTML = Format("HTML report", ".html", "<!doctype html>", lambda text: "<title>torchtrip" in text)
SUMMARY = Format("summary", ".md", "## torchtrip: ")
SHORTLIST = Format("shortlist", ".md", "# Bugs worth filing\n")
MINIMIZED = Format("minimized case", ".py", "", lambda text: text.endswith(MINIMIZED_MARK))
GENERATED = Format("generated case", ".py", "", lambda text: text.endswith(GENERATED_MARK))
HIT = Format("case of a hit", ".py", HIT_HEADING)

Output = tuple[Path, Format]


def in_reports(folder: Path) -> list[Output]:
    named = {"run.json": JSON, "junit.xml": JUNIT, "summary.md": SUMMARY, "index.html": HTML}
    hits = [(file, HIT) for file in folder.glob("hits/*/hit-*.py")]
    return [*((folder / name, kind) for name, kind in named.items()), *hits]


def require(outputs: Iterable[Output], inputs: Iterable[str | Path] = ()) -> None:
    """Refuses now what would lose a file, or fail after the work is done."""
    read = {os.path.realpath(name) for name in inputs}
    written: dict[str, Format] = {}
    for file, kind in outputs:
        if files.is_stream(file):
            continue
        place = os.path.realpath(file)
        if place in read:
            raise BadInput(f"will not overwrite {file}: it is an input of this command")
        if written.setdefault(place, kind) is not kind:
            raise BadInput(f"{file} cannot be both the {written[place].name} and the {kind.name}")
        try:
            _require_writable(file)
            if file.exists() and not _is_replaceable(file, kind):
                raise BadInput(
                    f"will not overwrite {file}, which is not torchtrip's {kind.name}. "
                    "Give another name, or remove the file."
                )
        except OSError as error:
            raise BadInput(f"cannot write {file}: {error.strerror}") from None


def _require_writable(file: Path) -> None:
    nearest = next(path for path in (file.absolute(), *file.absolute().parents) if path.exists())
    if nearest != file.absolute() and not nearest.is_dir():
        raise BadInput(f"cannot write {file}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise BadInput(f"cannot write {file}: no permission for {nearest}")
    if not os.path.lexists(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        file.unlink()


def _is_replaceable(file: Path, kind: Format) -> bool:
    if not file.stat().st_size:
        # `--json models/*.py` may well begin with an empty __init__.py.
        return file.suffix.lower() != ".py" or kind.suffix == ".py"
    with open(file, encoding="utf-8", errors="replace") as stream:
        start = stream.read(len(kind.start))
        return start == kind.start and kind.fits(start + stream.read())
