"""What a run of one case on one path came to."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchtrip.oracles.types.layers import Layer
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.settings import Score
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

# In `counts`: the operators that a backend compiled, delegated or fused, and those that the model has.
TAKEN, OFFERED = "operators taken", "operators offered"
# As `rule`: a saved file is of no known format, or does not take the model's inputs.
ARTIFACT_MISFIT = "artifact-misfit"
# As `rule`: declared sizes, or values other than zero, could not be tried. Or some calls could not be judged.
SIZES_UNTRIED, VALUES_UNTRIED, UNJUDGED = "sizes-untried", "values-untried", "unjudged"
# As `rule`: a limit was passed before there was a verdict.
TIME_LIMIT, MEMORY_LIMIT = "time-limit", "memory-limit"
# As `rule`: the runtime has left the model to another provider than the user asked for.
PROVIDER_FALLBACK = "provider-fallback"
# In `counts`: the sessions that were made with the user's providers or session options.
SESSIONS = "sessions as asked"


@dataclass(frozen=True)
class Errors:
    """The largest differences from eager in any element. None where a NaN or an infinity is wrong."""

    absolute: float | None = 0.0
    # Elements that should be zero do not count here.
    relative: float | None = 0.0
    # Of the outputs only, and relative to the largest element of each.
    scaled: float | None = 0.0

    def join(self, other: Errors) -> Errors:
        pairs = (self.absolute, other.absolute), (self.relative, other.relative), (self.scaled, other.scaled)
        return Errors(*(None if a is None or b is None else max(a, b) for a, b in pairs))


@dataclass(frozen=True)
class Result:
    path: str
    verdict: Verdict
    # `detail`, `expected` and `actual` are for people. Code reads `mismatch`.
    detail: str = ""
    kind: Kind | None = None
    rank: Rank | None = None
    # The shortest prefix of `path` that fails.
    blamed: str | None = None
    # The name of the `unsupported` rule, or the reason for `inconclusive`.
    rule: str | None = None
    expected: str = ""
    actual: str = ""
    # The calls that were compared and found equal.
    calls: tuple[int, ...] = ()
    # Events worth counting, such as XLA's CPU fallbacks.
    counts: dict[str, int] = field(default_factory=dict)
    # What was found, or what was excused as inconclusive.
    mismatch: Mismatch | None = None
    # Over all the runs that were compared, on a pass too. None if there was none.
    errors: Errors | None = None
    # For a finding that `check` reports: the parts at fault, from the stage down.
    culprit: tuple[str, ...] = ()
    # For each of the user's metrics and each output, what it came to over all calls.
    scores: tuple[Score, ...] = ()
    # For a wrong output that `check` reports: the layers of the failing call, in the order that they ran.
    layers: tuple[Layer, ...] = ()
    # What a reader should know, such as how outputs were paired. No note stands in for a failure.
    notes: tuple[str, ...] = ()
    # For `unsupported`: the path took none of the model, and so gave no wrong result either.
    is_refusal: bool = False
    # In `check`: the sizes and values of the calls that were found equal, and the gradients.
    tried: tuple[str, ...] = ()
    # In `check`: the rules that applied and that the user allows, and the outputs that the user ignores.
    allowed: tuple[str, ...] = ()
    ignored_outputs: tuple[str, ...] = ()
    # For a finding under `--baseline`: the verdict there, which is not this failure.
    baseline: Verdict | None = None

    @property
    def compared(self) -> bool:
        return self.verdict in (Verdict.PASS, Verdict.FINDING)

    @property
    def is_over_a_limit(self) -> bool:
        return self.rule in (TIME_LIMIT, MEMORY_LIMIT)

    @property
    def is_allowed(self) -> bool:
        return self.verdict in (Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE) and self.rule in self.allowed

    @property
    def is_baked_in(self) -> bool:
        """Whether the converted model is right for its example, and wrong or unusable for another call."""
        return self.verdict is Verdict.UNSUPPORTED and (self.rule or "").endswith("-specialized")

    @property
    def is_wrong_output(self) -> bool:
        """Such a finding has come from some layer."""
        return self.kind is Kind.VALUE and bool(self.mismatch and not self.mismatch.audit)
