"""What `--baseline` and `--changed` make of a campaign, before it starts."""

from __future__ import annotations

import dataclasses
import os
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
from torchtrip.harness.workers.baseline import BROKEN, is_change, is_in_development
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
    if not old:
        has_diff = any(os.path.isfile(word) and not word.endswith(".py") for word in asked)
        return Versus(None, has_diff or is_in_development(new.build), Aim(found or ()))
    is_alone = not asked and len(found or ()) == 1 and old.build.environment == new.build.environment
    is_whole = is_alone and not changes.differ_beyond_python(new, old, paths)
    return Versus(old.build, is_change(new.build, old.build), Aim(found) if found else None, is_whole)


def aimed(settings: Settings, versus: Versus, seeds: Sequence[Seed], interpreters: Interpreters) -> Settings:
    if not versus.aim:
        return settings
    settings = dataclasses.replace(settings, near=versus.aim.words)
    if settings.paths:
        return settings
    executor = interpreters.executors[0]
    found = versus.aim.paths(seeds, executor.build)
    # One that the change has broken stays, and ends the campaign.
    usable = (path for path in found if (executor.why_unavailable(path) or BROKEN).startswith(BROKEN))
    return dataclasses.replace(settings, paths=tuple(usable))


def corpus_for(corpus: Corpus, versus: Versus, interpreters: Interpreters, settings: Settings) -> Corpus:
    """A change's faults are no bugs of its release, so they go into a corpus of their own."""
    if not versus.is_change:
        return corpus
    folder = corpus.work / "changes" / interpreters.executors[0].build.fingerprint
    with files.explaining(f"write to the corpus {corpus.folder}"):
        # A night replays the entries. With no baseline, only they can say what is old.
        for name in corpus.entries if settings.replay or not versus.baseline else ():
            shutil.copytree(corpus.folder / name, folder / name, dirs_exist_ok=True)
    return Corpus.writable(folder)
