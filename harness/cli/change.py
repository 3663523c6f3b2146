"""What `--baseline` and `--changed` make of a campaign, before it starts."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Sequence

from torchtrip.harness import files
from torchtrip.harness.campaign.aim import Aim
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.versus import Versus
from torchtrip.harness.cli import terminal
from torchtrip.harness.corpus.store import Corpus
from torchtrip.harness.problems import BadInput
from torchtrip.harness.reports.text import count
from torchtrip.harness.seeds.pool import Seed
from torchtrip.harness.workers import changes
from torchtrip.harness.workers.baseline import is_change
from torchtrip.harness.workers.interpreters import Interpreters


def examine(interpreters: Interpreters, asked: Sequence[str], paths: Sequence[str]) -> Versus:
    if len(interpreters.executors) > 1:
        raise BadInput("--baseline and --changed are about one build, and --python or --torch gives several")
    new, old = interpreters.executors[0], interpreters.baseline
    found = changes.find(new, old, asked, paths)
    if found is None:
        terminal.warn("the builds differ in too many files to aim at. --changed names what to aim at.")
    elif not found:
        terminal.warn("no Python function has changed, so the campaign aims at nothing")
    else:
        terminal.warn(f"aiming at {count(len(found), 'changed function')}")
    interpreters.watched = {each.place: each.file for each in found or () if each.file}
    # Then nothing else can be the cause: the binaries and all the other packages are the same.
    is_whole = bool(old and not asked and old.build.environment == new.build.environment)
    return Versus(
        old.build if old else None,
        is_change=not old or is_change(new.build, old.build),
        aim=Aim(found) if found else None,
        is_whole=is_whole,
    )


def aimed(settings: Settings, versus: Versus, seeds: Sequence[Seed], interpreters: Interpreters) -> Settings:
    settings = dataclasses.replace(settings, is_aimed=bool(versus.aim))
    if settings.paths or not versus.aim:
        return settings
    executor = interpreters.executors[0]
    found = versus.aim.paths(seeds, executor.build)
    return dataclasses.replace(
        settings, paths=tuple(path for path in found if not executor.why_unavailable(path))
    )


def corpus_for(corpus: Corpus, versus: Versus, interpreters: Interpreters, settings: Settings) -> Corpus:
    """A change's faults are no bugs of its release, so they go into a corpus of their own."""
    if not (versus.baseline and versus.is_change):
        return corpus
    folder = corpus.work / "changes" / interpreters.executors[0].build.fingerprint
    with files.explaining(f"write to the corpus {corpus.folder}"):
        # A night replays the entries, and a change may bring back one that was fixed.
        for name in corpus.entries if settings.replay else ():
            shutil.copytree(corpus.folder / name, folder / name, dirs_exist_ok=True)
    return Corpus.writable(folder)
