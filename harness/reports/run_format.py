"""The JSON of a run, from which every other report is made. docs/commands.md describes the fields.

A field has a default if an earlier release did not write it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from torchtrip.harness.campaign.tally import Example
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.records import Json
from torchtrip.oracles.types.verdicts import Kind, Rank

FORMAT = 1


@dataclass(frozen=True)
class PathReport:
    torch: str | None
    unavailable: str | None
    collapsed: bool
    cpu: dict[str, float]
    rules: dict[str, int]
    counts: dict[str, int]
    operators: dict[str, int]
    features: dict[str, int]
    # By the source of the cases: their CPU seconds, and the new seeds and the new bugs that they gave.
    sources: dict[str, float] = field(default_factory=dict)
    seeds: dict[str, int] = field(default_factory=dict)
    bugs: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Coverage:
    """Of one package's lines that are inside functions."""

    lines: int
    run: int
    # The largest functions that never ran, with their lines.
    never_run: dict[str, int]
    # Those that ran, with a bit for each line, in hexadecimal.
    functions: dict[str, str]


@dataclass(frozen=True)
class ChangedFunction:
    # Empty for an operator.
    file: str
    function: str
    # The compared cases that ran it, and those that ran one of its changed lines.
    runs: int
    line_runs: int


@dataclass(frozen=True)
class Finding:
    id: str
    file: str
    blamed: str
    status: str
    hits: int
    fails_run: bool
    first_seen: float
    kind: Kind
    signature: str
    rank: Rank
    title: str
    detail: str
    expected: str
    actual: str
    flaky: bool
    minimized: bool
    upstream: str | None
    operators: tuple[str, ...]
    code: str
    issue: str
    mismatch: Mismatch | None = None
    culprit: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    # The "id" and "title" of each entry that is possibly the same bug.
    similar: tuple[dict[str, str], ...] = ()
    # The id of the entry whose cause it is another way into. It then fails no run.
    same_cause_as: str | None = None
    examples: tuple[Example, ...] = ()
    # From 1, the most pressing.
    priority: int = 1
    # Documented in format 1. Nothing is set aside any more.
    set_aside: bool = False


@dataclass(frozen=True, kw_only=True)
class Run:
    format: int = FORMAT
    environment: dict[str, str]
    environments: list[dict[str, str]]
    baseline: dict[str, str] | None = None
    changed: list[ChangedFunction] = field(default_factory=list)
    seed: int
    shard: str
    seconds: float
    stopped: str
    problem: str | None
    cases: int
    verdicts: dict[str, dict[str, int]]
    paths: dict[str, PathReport]
    # By backend and by the kind of table: the names "reached" and "missed".
    reached: dict[str, dict[str, dict[str, list[str]]]] = field(default_factory=dict)
    coverage: dict[str, Coverage] = field(default_factory=dict)
    # Seeds that there was no time to run on this build.
    seeds_left: int = 0
    findings: list[Finding]
    unreduced: int
    damaged: dict[str, str]
    equal_keys: list[tuple[str, ...]] = field(default_factory=list)
    replay: list[Json]
    unreplayed: int
    missing_shards: list[str] = field(default_factory=list)
    timeline: list[Json]
    generator_failures: dict[str, int]
    # Timeouts and kills that did not happen again.
    passing_troubles: int = 0
    internal_errors: list[str]
    extra: Json = field(default_factory=dict)
