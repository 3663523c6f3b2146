"""The verdicts, and the kinds and ranks of findings."""

from __future__ import annotations

import enum


class Word(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)


class Verdict(Word):
    PASS = "pass"
    FINDING = "finding"
    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    UNAVAILABLE = "unavailable"
    INVALID = "invalid"


class Kind(Word):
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


class Rank(Word):
    """How much a finding matters, worst first."""

    WRONG_RESULT = "wrong-result"
    CRASH = "crash"
    UNLOADABLE = "unloadable"
    INTERNAL_ASSERT = "internal-assert"
    EXCEPTION = "exception"

    @classmethod
    def _missing_(cls, value: object) -> Rank | None:
        """Stored entries, runs and settings may have the former rank of errors that no rule covers."""
        return cls.EXCEPTION if value == "refusal" else None

    @property
    def order(self) -> int:
        return list(Rank).index(self)

    def reaches(self, threshold: Rank) -> bool:
        return self.order <= threshold.order
