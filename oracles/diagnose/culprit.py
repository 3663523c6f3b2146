"""Names the part of a stage that is at fault, by the experiments that the stage itself declares."""

from __future__ import annotations

import contextlib
from typing import Any

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.diagnose import lone_operator
from torchtrip.oracles.run.conversion import Announce
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.experiment import OPERATOR, Context
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.verdicts import Verdict


def culprit(reference: Reference, path: str, mismatch: Mismatch, announce: Announce) -> tuple[str, ...]:
    """From coarse to fine, starting with the stage. `path` is the blamed one."""
    *earlier, last = stages = registry.resolve(path)
    if last.diagnosis.culprit is None or last.label != mismatch.stage:
        return (mismatch.stage,)

    def fails(
        context: Context | None = None, /, *, stage: dict[str, Any] | None = None, **options: Any
    ) -> bool | None:
        changed = [*earlier, last.changed(**stage or {})]
        with context or contextlib.nullcontext():
            result = run_path(reference, paths.Path(path).with_options(options), changed, announce)
        if result.verdict is Verdict.FINDING:
            return result.kind is mismatch.kind or None
        return False if result.verdict in (Verdict.PASS, Verdict.INCONCLUSIVE) else None

    parts = last.diagnosis.culprit(fails, paths.options(path, stages)[-1])
    named = (lone_operator.at_fault(reference, path, mismatch) if p == OPERATOR else p for p in parts)
    return (mismatch.stage, *filter(None, named))
