"""Kills the commands that write a corpus at random moments, and checks that nothing in it is lost."""

from __future__ import annotations

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from torchtrip.harness.corpus.store import Corpus

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
# Most of these cases fail, so most of the time goes to writing and reducing findings.
_BUSY = ["--paths", "trace+save", "--enable", "buffer-updates,bool-scalars", "--ops", "3", "--jobs", "1"]
_ADDED = ["bugs/script_int_power_is_float.py", "bugs/script_scalar_floordiv_tensor.py"]
_ENTRIES = sorted(entry.name for entry in (CASES / "corpus-format-1").iterdir())
# These take ten times as long to reach their first write, and so get fewer of the kills.
_WITH_TORCH = ("fuzz", "nightly", "add")
# A kill comes this long after the command's first or a later write, at most. Start-up writes nothing.
_MOST_DELAY, _MOST_WRITES, _PATIENCE = 0.004, 12, 120


def commands(draw: random.Random) -> dict[str, list[str]]:
    campaign = [*_BUSY, "--seed", str(draw.randrange(1000)), "--cases", "12"]
    return {
        "fuzz": ["fuzz", *campaign],
        "nightly": ["nightly", *campaign],
        "merge": ["corpus", "merge", "other"],
        "add": ["corpus", "add", str(CASES / draw.choice(_ADDED)), "--path", "script", "--jobs", "1"],
        "fold": ["corpus", "fold", "trace-state", "script-structure"],
        # A command that writes brings an entry of format 1 up to date.
        "migration": ["corpus", "mark", draw.choice(_ENTRIES), "wontfix"],
    }


def edited_copy(folder: Path, author: str) -> None:
    """The entries of format 1, each with a title, a field, a comment and a file of a person's own."""
    shutil.copytree(CASES / "corpus-format-1", folder)
    for entry in folder.iterdir():
        fields = json.loads((entry / "finding.json").read_text())
        title, owner, comment, notes = edits(entry.name, author)
        (entry / "finding.json").write_text(json.dumps({**fields, "title": title, author: owner}))
        (entry / "case.py").write_text(f"# {comment}\n{(entry / 'case.py').read_text()}")
        (entry / f"{author}.txt").write_text(notes)


def edits(entry: str, author: str) -> list[str]:
    return [f"{what} of {entry} by {author}" for what in ("title", "owner", "comment", "notes")]


def losses(folder: Path, authors: list[str], entries: set[str]) -> list[str]:
    corpus = Corpus(folder)
    files = [file for file in folder.rglob("*") if file.is_file() and ".work" not in file.parts]
    text = "\n".join(file.read_text() for file in files)
    wanted = [edit for name in _ENTRIES for author in authors for edit in edits(name, author)]
    present = {file.parent.name for file in files if file.name == "finding.json"}
    return [
        *(f"{name} is damaged: {reason}" for name, reason in corpus.damaged.items()),
        *(f"the entry {name} is gone" for name in entries - present),
        *(f"the {edit} is gone" for edit in wanted if edit not in text),
    ]


def snapshot(folder: Path) -> set[tuple[str, int]]:
    """It changes with each write, and with each step of one."""
    try:
        return {(str(path), path.stat().st_mtime_ns) for path in folder.rglob("*")}
    except OSError:
        return set()


def kill(command: list[str], folder: Path, writes: int, delay: float, watch: Callable[[], None]) -> bool:
    """Whether it was still running after that many writes and that delay."""
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    seen, deadline = snapshot(folder / "corpus"), time.monotonic() + _PATIENCE
    while writes and process.poll() is None and time.monotonic() < deadline:
        if (now := snapshot(folder / "corpus")) != seen:
            seen, writes = now, writes - 1
            watch()
        time.sleep(0.002)
    time.sleep(delay)
    process.kill()
    return process.wait() < 0


def trial(name: str, folder: Path, writes: int, draw: random.Random) -> tuple[bool, list[str]]:
    corpus, command = folder / "corpus", [sys.executable, "-m", "torchtrip", *commands(draw)[name]]
    edited_copy(corpus, "us")
    edited_copy(folder / "other", "them")
    entries = set(Corpus(corpus).entries)
    delay = draw.uniform(0, _MOST_DELAY)
    was_running = kill(
        command, folder, writes, delay, lambda: entries.update(p.name for p in corpus.glob("[!.]*"))
    )
    lost = losses(corpus, ["us"], entries)
    if name in ("merge", "fold") and not lost:
        # Running it again must finish the job. A fold that was done has no duplicate left to name.
        again = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        lost = losses(corpus, ["us", "them"] if name == "merge" else ["us"], entries)
        is_done = not again.returncode or (name == "fold" and not any(corpus.glob("trace-state*")))
        lost += [] if is_done else [f"it cannot be repeated: {again.stderr}"]
    return was_running, lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    draw, kills, lost = random.Random(arguments.seed), Counter[str](), list[str]()
    most_writes = dict.fromkeys(commands(draw), _MOST_WRITES)
    while kills.total() < arguments.kills:
        name = min(most_writes, key=lambda name: kills[name] * (3 if name in _WITH_TORCH else 1))
        writes = draw.randint(1, most_writes[name])
        with tempfile.TemporaryDirectory(prefix="torchtrip-kills-") as folder:
            was_running, found = trial(name, Path(folder), writes, draw)
        # A command that ended before its moment does not count, and is killed earlier from then on.
        kills[name] += was_running
        most_writes[name] = most_writes[name] if was_running else max(writes - 1, 1)
        print(f"{kills.total()} kills, after write {writes} of {name}: {len(found)} lost", file=sys.stderr)
        lost += [f"{name}: {loss}" for loss in found]
    print(*lost, f"{len(lost)} losses in {kills.total()} kills: {dict(kills)}", sep="\n")
    return int(bool(lost))


if __name__ == "__main__":
    sys.exit(main())
