"""What a campaign that checks a change knows of it, and the task of naming the function at fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchtrip.harness.campaign.aim import Aim
from torchtrip.harness.triage.blaming_change import at_fault
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.change import Changed
from torchtrip.oracles.types.request import Input


@dataclass(frozen=True)
class Versus:
    baseline: Build | None = None
    # Whether the build under test is work in progress, and no release. Nothing is learnt from it for good.
    is_change: bool = False
    aim: Aim | None = None
    # Whether the aim is one function, and nothing else differs between the two builds.
    is_whole: bool = False

    @property
    def is_between_releases(self) -> bool:
        return bool(self.baseline) and not self.is_change

    @property
    def changes(self) -> Sequence[Changed]:
        return self.aim.changes if self.aim else ()

    @property
    def only_suspect(self) -> Changed | None:
        return self.changes[0] if self.is_whole else None


def blame(
    changes: Sequence[Changed],
    source: str,
    path: str,
    interpreters: Interpreters,
    should_stop: Callable[[], bool],
) -> Changed | None:
    return at_fault(changes, interpreters, Input(source), path, should_stop)
