"""Which entries a maintainer should read first."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from torchtrip.harness.corpus.entry import Entry, Status
from torchtrip.harness.identity.key import RARE_VALUES
from torchtrip.harness.needs import named
from torchtrip.harness.workers.build import release
from torchtrip.oracles.stages.backends import component
from torchtrip.oracles.types.verdicts import Rank


@dataclass(frozen=True)
class Priority:
    """Each field counts for more than all those after it."""

    is_silent: bool
    is_maintained: bool
    fails_on_newest: bool
    is_ordinary: bool

    @property
    def level(self) -> int:
        """From 1, the most pressing, to 16."""
        return 16 - 8 * self.is_silent - 4 * self.is_maintained - 2 * self.fails_on_newest - self.is_ordinary


def newest_release(entries: Iterable[Entry]) -> Version:
    """The newest torch on which any of them has been run."""
    records = (record for entry in entries for record in (*entry.fails_on, *entry.passes_on))
    return max(map(release, records), default=Version("0"))


def priority(entry: Entry, newest: Version) -> Priority:
    needs = entry.causes[0] if entry.causes else entry.key.needs
    return Priority(
        entry.rank is Rank.WRONG_RESULT,
        component(entry.key.culprit).is_maintained,
        any(release(record) >= newest for record in entry.fails_on),
        not any(named(need).is_rare for need in needs) and RARE_VALUES not in entry.key.how,
    )


def by_priority(entries: Iterable[Entry]) -> list[Entry]:
    newest = newest_release(entries := list(entries))

    def order(entry: Entry) -> tuple[bool, int, int, str]:
        is_settled = entry.status is not Status.OPEN
        return is_settled, priority(entry, newest).level, entry.rank.order, entry.id

    return sorted(entries, key=order)
