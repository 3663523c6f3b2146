"""The task of replaying one entry, and which entries a night replays."""

from __future__ import annotations

import random
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.survey import Plan
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.triage.replaying import Replayed, replay
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.paths import names


@dataclass(frozen=True)
class ReplayTask:
    entry: Entry
    source: str

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> list[Replayed]:
        return [replay(runner, self.entry, self.source) for runner in interpreters.runners]


def entries_to_replay(entries: Iterable[Entry], settings: Settings, plan: Plan) -> list[Entry]:
    """This shard's, in an order that changes with the seed, so that short nights drop different ones."""
    number, shards = settings.shard
    chosen = [
        entry
        for entry in sorted(entries, key=lambda entry: entry.id)
        if zlib.crc32(entry.id.encode(errors="replace")) % shards == number - 1
        and (not settings.paths or any(set(names(entry.path)) <= stages for stages in plan.stages.values()))
    ]
    random.Random(settings.seed).shuffle(chosen)
    return chosen
