"""How alike two keys are. It groups findings for a reader, and never decides that they are one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

from torchtrip.harness.identity.key import Key
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.needs import named
from torchtrip.harness.reducer import vocabulary
from torchtrip.oracles.types.verdicts import Kind

# A trace and a script run on one executor, and both exports on fake tensors.
_ENGINES = {"trace": "script", "export-strict": "export"}
# Many unrelated bugs share the common needs and the plain operators.
_COMMON_WEIGHT = 0.35
# From here on two findings are shown together.
ALIKE = 0.5


def similarity(key: Key, other: Key, hints: Iterable[Cause] = ()) -> float:
    """From 0 to 1. `hints` are further causes that are thought to lead to the other's bug."""
    if _ENGINES.get(key.stage, key.stage) != _ENGINES.get(other.stage, other.stage):
        return 0.0
    needs = max(_overlap(key.needs, cause) for cause in (other.needs, *hints))
    if key.symptom.effect != other.symptom.effect:
        # A wrong dtype or shape ends in an error under the next operator, but within one part of the stage.
        parts = {*key.culprit[1:2], *other.culprit[1:2]}
        return 0.7 * needs if len(parts) < 2 else 0.0
    same_pass = len(key.culprit) > 1 and key.culprit == other.culprit
    same_dtypes = key.kind is Kind.DTYPE and dataclasses.replace(key, needs=other.needs) == other
    # Below a stage and its part comes one kernel or rule. But to skip any lowering also breaks up a fusion.
    same_kernel = same_pass and len(key.culprit) > 2 and "lowering" not in key.culprit
    head_start = 0.6 if key.symptom.is_specific or same_kernel else 0.4 if same_pass or same_dtypes else 0.2
    return head_start + (1 - head_start) * needs


def _overlap(cause: Cause, other: Cause) -> float:
    ours, theirs = set(map(_stem, cause)), set(map(_stem, other))
    return _weight(ours & theirs) / (_weight(ours | theirs) or 1)


def _stem(need: str) -> str:
    variant = r"^linalg_|^adaptive_|_copy$|[123]d(_with_indices)?$"
    return re.sub(variant, "", need) if named(need).is_operator else need


def _weight(needs: set[str]) -> float:
    is_common = (named(need).is_common or need in vocabulary.UNREMARKABLE for need in needs)
    return sum(_COMMON_WEIGHT if common else 1.0 for common in is_common)
