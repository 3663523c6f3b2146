"""Runs a campaign, and prints 50 of its excused runs, the reducer's among them, taking the rules in turn.

The arguments go to `torchtrip fuzz`.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import random
import sys
from unittest import mock

from torchtrip.harness import cli
from torchtrip.harness.workers.worker_executor import WorkerExecutor
from torchtrip.oracles.types.request import Outcome, Request
from torchtrip.oracles.types.verdicts import Verdict

_SAMPLE = 50


def main() -> None:
    by_rule: dict[str, dict[str, str]] = collections.defaultdict(dict)
    run = WorkerExecutor.run

    def noting(executor: WorkerExecutor, request: Request) -> Outcome:
        outcome = run(executor, request)
        if (result := outcome.result).verdict in (Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE):
            by_rule[str(result.rule)][request.input.source] = f"{result.path}: {result.rule}: {result.detail}"
        return outcome

    sys.argv[1:1] = ["fuzz"]
    with mock.patch.object(WorkerExecutor, "run", noting), contextlib.suppress(SystemExit):
        cli.main()
    chance = random.Random(0)
    shuffled = [chance.sample(sorted(runs.items()), len(runs)) for _, runs in sorted(by_rule.items())]
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*shuffled)))
    print({rule: len(runs) for rule, runs in sorted(by_rule.items())})
    for number, (source, verdict) in enumerate(itertools.islice(in_turn, _SAMPLE), 1):
        print(f"\n# {number}. {verdict}\n{source}")


if __name__ == "__main__":
    main()
