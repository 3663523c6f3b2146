"""What a campaign has done so far. It is all that `--resume` and the reports need."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from torchtrip.generators.base.generated import Generated
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank

# The most pressing first.
STATUSES = REGRESSED, NEW, FIXED, KNOWN = "regressed", "new", "fixed", "known"
# Where cases come from, beside the catalogues. A repeat is a run that shows whether a case is a seed.
SEEDS, MUTANTS, GENERATED, REPEATS = "seeds", "mutants", "generated", "repeats"
# Before a catalogue's name: only its items that are named like a change.
AIMED = "aimed "
# Before a catalogue's name: a campaign's one visit to each item.
TOUR = "tour of "


@dataclass
class PathTally:
    verdicts: Counter[str] = field(default_factory=Counter)
    # CPU seconds by "generate", "run" and "triage".
    cpu: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The new entries that its cases have led to, by rank.
    news: Counter[str] = field(default_factory=Counter)
    # Why cases were not compared, and events such as XLA's fallbacks.
    rules: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    # Only of the cases that were really compared.
    operators: Counter[str] = field(default_factory=Counter)
    features: Counter[str] = field(default_factory=Counter)
    # By "kind: name", the cases that used each entry of the backend's tables. A zero is a gap.
    reached: Counter[str] = field(default_factory=Counter)
    # By the source of the cases: their CPU seconds, and the new seeds and the new bugs that they gave.
    sources: dict[str, float] = field(default_factory=dict)
    seeds: Counter[str] = field(default_factory=Counter)
    bugs: Counter[str] = field(default_factory=Counter)
    # By source too: the cases, and those that ran changed code.
    cases: Counter[str] = field(default_factory=Counter)
    on_target: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.cpu, self.sources = defaultdict(float, self.cpu), defaultdict(float, self.sources)

    def count(self, result: Result, written: Generated, cpu: float) -> None:
        self.verdicts[str(result.verdict)] += 1
        self.cpu["run"] += cpu
        self.counts.update(result.counts)
        if result.rule:
            self.rules[result.rule] += 1
        if result.compared:
            self.operators.update(set(written.operators))
            self.features.update(set(written.features))

    def add(self, other: PathTally) -> None:
        for name, values in vars(other).items():
            for key, value in values.items():
                getattr(self, name)[key] += value

    @property
    def sent(self) -> int:
        return self.verdicts.total()

    @property
    def compared(self) -> int:
        return self.verdicts["pass"] + self.verdicts["finding"]

    @property
    def spent_on_cases(self) -> float:
        return sum(self.sources.values())

    @property
    def spent_on_tours(self) -> float:
        return sum(seconds for source, seconds in self.sources.items() if source.startswith(TOUR))

    @property
    def spent(self) -> float:
        return sum(self.cpu.values())


@dataclass(frozen=True)
class Example:
    """A case that was counted as a hit, kept so that the match can be checked."""

    path: str
    code: str


@dataclass(frozen=True)
class Change:
    """How an entry fails now, where that is not as on record."""

    kind: Kind
    rank: Rank
    detail: str
    expected: str
    actual: str
    mismatch: Mismatch | None = None


@dataclass
class Seen:
    status: str
    hits: int = 0
    # Seconds into the campaign.
    first_seen: float = 0.0
    # By this the entry is found again if its folder is renamed.
    signature: str = ""
    change: Change | None = None
    # A fair sample of the hits.
    examples: list[Example] = field(default_factory=list)


@dataclass
class Tally:
    seed: int
    # How many case numbers have been handed out, and how many cases have come back.
    drawn: int = 0
    cases: int = 0
    seconds: float = 0.0
    paths: dict[str, PathTally] = field(default_factory=dict)
    # How many numbers each walk over a sweep or a catalogue has been given.
    numbered: Counter[str] = field(default_factory=Counter)
    # The lines of the compilers that compared cases have run.
    coverage: dict[str, int] = field(default_factory=dict)
    # By the name of a change, the compared cases that ran its function, and those that ran a changed line.
    change_runs: Counter[str] = field(default_factory=Counter)
    changed_line_runs: Counter[str] = field(default_factory=Counter)
    # By entry id.
    findings: dict[str, Seen] = field(default_factory=dict)
    replays: list[Json] = field(default_factory=list)
    timeline: list[Json] = field(default_factory=list)
    unwritten: Counter[str] = field(default_factory=Counter)
    # Timeouts and kills that did not happen again: the machine's doing, not torch's.
    transient_failures: int = 0
    faults: list[str] = field(default_factory=list)
