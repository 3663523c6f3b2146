"""What a user asks of a campaign."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchtrip.generators.aim import Aim


@dataclass(frozen=True)
class Settings:
    seed: int
    paths: tuple[str, ...] = ()
    aim: Aim = field(default_factory=Aim)
    # It ends at whichever limit comes first.
    seconds: float | None = None
    cases: int | None = None
    minimize: bool = True
    # This one's number, from 1, and how many there are.
    shard: tuple[int, int] = (1, 1)
    resume: bool = False

    def case_number(self, drawn: int) -> int:
        return drawn * self.shard[1] + self.shard[0] - 1
