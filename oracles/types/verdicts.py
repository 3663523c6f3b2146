"""What a run of one case on one path came to. Free of torch, so the controlling process can import it."""

from __future__ import annotations

import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Any


class _Word(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)


class Verdict(_Word):
    PASS = "pass"
    FINDING = "finding"
    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    UNAVAILABLE = "unavailable"
    INVALID = "invalid"


class Kind(_Word):
    VALUE = "value"
    DTYPE = "dtype"
    SHAPE = "shape"
    STRUCTURE = "structure"
    MUTATION = "mutation"
    STATE = "state"
    ALIASING = "aliasing"
    GRADIENT = "gradient"
    EXCEPTION = "exception"
    MISSING_EXCEPTION = "missing-exception"
    CRASH = "crash"
    HANG = "hang"
    METADATA = "metadata"
    HOST_SYNC = "host-sync"


class Rank(_Word):
    """How much a finding matters, worst first."""

    WRONG_RESULT = "wrong-result"
    CRASH = "crash"
    UNLOADABLE = "unloadable"
    INTERNAL_ASSERT = "internal-assert"
    EXCEPTION = "exception"
    REFUSAL = "refusal"

    @property
    def order(self) -> int:
        return list(Rank).index(self)

    def reaches(self, threshold: Rank) -> bool:
        return self.order <= threshold.order


@dataclass(frozen=True)
class Result:
    path: str
    verdict: Verdict
    detail: str = ""
    kind: Kind | None = None
    rank: Rank | None = None
    # The shortest prefix of `path` that fails.
    blamed: str | None = None
    # The name of the `unsupported` rule, or the reason for `inconclusive`.
    rule: str | None = None
    # The error's type and text, where the finding is one; its signature is made from this.
    message: str = ""
    # The operator that was shown to be at fault, where the stage can run operators singly.
    operator: str = ""
    expected: str = ""
    actual: str = ""
    # The calls that were compared and found equal, and the one that was not.
    calls: tuple[int, ...] = ()
    failing_call: int | None = None
    # Events worth counting, such as XLA's CPU fallbacks.
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def compared(self) -> bool:
        return self.verdict in (Verdict.PASS, Verdict.FINDING)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Result:
        typed = {
            "verdict": Verdict(fields["verdict"]),
            "kind": Kind(fields["kind"]) if fields["kind"] else None,
            "rank": Rank(fields["rank"]) if fields["rank"] else None,
            "calls": tuple(fields["calls"]),
        }
        return cls(**{**fields, **typed})
