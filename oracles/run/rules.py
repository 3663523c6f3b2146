"""Lists all that can excuse a difference."""

from __future__ import annotations

from torchtrip.oracles.compare.sensitivity import REASONS
from torchtrip.oracles.run import excuses
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.verdicts import Verdict


def listed() -> list[dict[str, str]]:
    """The rules of every stage, a plug-in's too, and then the reasons for `inconclusive`."""
    rules = set(excuses.RULES)
    for stage in registry.all_stages():
        rules.update(stage.rules, stage.limits.unchecked, [stage.checks.idle] if stage.checks.share else [])
    by_verdict = {
        Verdict.UNSUPPORTED: {rule.name: rule.reason for rule in rules},
        Verdict.INCONCLUSIVE: REASONS,
    }
    return [
        {"name": name, "verdict": str(verdict), "reason": reason}
        for verdict, reasons in by_verdict.items()
        for name, reason in sorted(reasons.items())
    ]
