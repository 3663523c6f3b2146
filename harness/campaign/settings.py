"""What a user asks of a campaign."""

from __future__ import annotations

import dataclasses
import secrets
from dataclasses import dataclass, field

from torchtrip.generators.base.options import GeneratorOptions

_FUZZ_SECONDS, _NIGHT_SECONDS = 600.0, 3600.0


@dataclass(frozen=True)
class Settings:
    seed: int | None = None
    paths: tuple[str, ...] = ()
    generator_options: GeneratorOptions = field(default_factory=GeneratorOptions)
    # It ends at whichever limit comes first.
    seconds: float | None = None
    cases: int | None = None
    minimize: bool = True
    # Whether it begins by replaying the corpus, as a night does.
    replay: bool = False
    # This one's number, from 1, and how many there are.
    shard: tuple[int, int] = (1, 1)
    # Only to tell campaigns apart: the pool has the interpreters.
    pythons: tuple[str, ...] = ()
    # Likewise, what `--baseline` and `--changed` were given.
    versus: tuple[str, ...] = ()
    resume: bool = False
    guide: bool = True
    # Whether it was given a pool. It then keeps seeds even if it does not choose its own cases.
    has_pool: bool = False
    # If it aims at changed code, the names of each change.
    near: tuple[tuple[str, ...], ...] = ()

    @property
    def is_free(self) -> bool:
        """Whether the campaign chooses its own cases. A seed and a number must give the same each time."""
        return not self.cases and self.generator_options == GeneratorOptions()

    @property
    def keeps_seeds(self) -> bool:
        return self.guide and (self.is_free or self.has_pool)

    def case_number(self, drawn: int) -> int:
        return drawn * self.shard[1] + self.shard[0] - 1

    def with_defaults(self) -> Settings:
        default = _NIGHT_SECONDS if self.replay else _FUZZ_SECONDS
        return dataclasses.replace(
            self,
            seed=secrets.randbelow(2**32) if self.seed is None else self.seed,
            seconds=self.seconds or (None if self.cases else default),
        )

    def continues(self, earlier: Settings) -> bool:
        """Whether it is that campaign again. What is left unsaid now is taken from it."""
        same = all(
            getattr(self, name) == getattr(earlier, name) for name in ("replay", "shard", "pythons", "versus")
        )
        said = [
            name
            for name in ("seed", "paths", "generator_options")
            if getattr(self, name) != getattr(Settings(), name)
        ]
        return same and all(getattr(self, name) == getattr(earlier, name) for name in said)

    def continuing(self, earlier: Settings, spent: float) -> Settings:
        """A time that is given now counts from now, so that a scheduled job keeps its length."""
        if not (self.seconds or self.cases):
            return dataclasses.replace(earlier, minimize=self.minimize, guide=self.guide, resume=True)
        seconds = self.seconds and self.seconds + spent
        return dataclasses.replace(
            earlier, seconds=seconds, cases=self.cases, minimize=self.minimize, guide=self.guide, resume=True
        )
