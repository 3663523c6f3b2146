"""A failing case, and what counts as the same failure."""

from __future__ import annotations

import dataclasses
import re

from torchtrip.harness.identity.signature import Symptom
from torchtrip.harness.workers.executor import Executor, Fresh
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Rank, Verdict


@dataclasses.dataclass(frozen=True)
class Failure:
    """A case, and its finding on the shortest path that has it."""

    case: Input
    result: Result

    @classmethod
    def of(cls, executor: Executor, case: Input, path: str, seconds: float | None = None) -> Failure | None:
        result = executor.blame(case, path, seconds)
        return cls(case, result) if result.verdict is Verdict.FINDING else None

    def again(self, executor: Executor) -> Failure | None:
        """The same failure, as the first thing that a new process does."""
        found = Failure.of(Fresh(executor), self.case, self.path)
        return found if found and found.symptom.effect == self.symptom.effect else None

    @property
    def path(self) -> Path:
        return Path(self.result.blamed or self.result.path)

    @property
    def mismatch(self) -> Mismatch:
        assert self.result.mismatch
        return self.result.mismatch

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.result)

    def is_repeated_by(self, result: Result) -> bool:
        # A regression must not be reduced to an old bug that only fails in another way on the baseline.
        if self.result.baseline is Verdict.PASS and result.baseline is not Verdict.PASS:
            return False
        return Symptom.of(result) == self.symptom and _missing_name(result) == _missing_name(self.result)

    def is_repeated_exactly_by(self, result: Result) -> bool:
        """Silent failures all look alike, so they must also give the same wrong result."""
        actual = result.mismatch and result.mismatch.actual
        is_same = self.result.rank is not Rank.WRONG_RESULT or actual == self.mismatch.actual
        return is_same and self.is_repeated_by(result)

    def is_shown_by(self, other: Failure) -> bool:
        """On another path. In a case that is not reduced yet, another wrong result may be another bug."""
        ours, theirs = ((found.mismatch.where, found.mismatch.actual) for found in (self, other))
        is_same = self.result.rank is not Rank.WRONG_RESULT or ours == theirs
        return is_same and other.symptom.effect == self.symptom.effect

    def with_source(self, source: str) -> Input:
        return dataclasses.replace(self.case, source=source)


def _missing_name(result: Result) -> list[str]:
    """A careless deletion gives these errors too, about another name."""
    return re.findall(
        r"^(?:Attribute|Name|UnboundLocal)Error: .*?('\w+')[^']*$",
        result.mismatch.message if result.mismatch else "",
    )
