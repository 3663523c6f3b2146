"""Ranks the compiler's functions that a reproducer runs, and that its passing neighbours do not."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Container, Iterable, Sequence

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness import needs
from torchtrip.harness.corpus.entry import Entry
from torchtrip.harness.reducer import vocabulary
from torchtrip.harness.workers.baseline import SERVICES
from torchtrip.harness.workers.executor import Executor
from torchtrip.harness.workers.generator_client import GeneratorFailure
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import signal as signals
from torchtrip.oracles.types.paths import Path
from torchtrip.oracles.types.request import Input, Request
from torchtrip.oracles.types.signal import Signal
from torchtrip.oracles.types.verdicts import Verdict

_NEIGHBOURS, _SHOWN = 5, 3
# A wrong constant runs in the passing cases too, so coverage alone would rank its function low.
_FOR_A_LEAD = 2


def suspects(
    entry: Entry,
    source: str,
    passing_runs: signals.Counts,
    interpreters: Interpreters,
    should_stop: Callable[[], bool],
) -> list[str]:
    """Each as `FILE:LINE in FUNCTION`. `passing_runs` counts the campaign's passing cases, by line."""
    path = entry.path
    executor = interpreters.fastest_for(path, probes=True)
    # The first run also fills caches.
    runs = [_run(executor, source, path) for _ in range(2)]
    if any(verdict is not Verdict.FINDING for verdict, _ in runs):
        return []
    del runs[0]
    for index in range(_NEIGHBOURS):
        with contextlib.suppress(GeneratorFailure):
            options = GeneratorOptions((path,))
            other = interpreters.generator.ask(
                "neighbour", options, index=index, source=source, options=options
            )
            if other and not should_stop():
                runs.append(_run(executor, other, path))
    failing, passing = ([ran for v, ran in runs if v is wanted] for wanted in (Verdict.FINDING, Verdict.PASS))
    # The plainer backends pass, so the fault is in the last one.
    sources = tuple(backends.covered(path)[-1].sources)
    own = {name: bits for name, bits in failing[0].items() if name.startswith(sources)} or failing[0]
    pointed_at = leads(entry, own)
    if entry.mismatch and entry.mismatch.error:
        # The code that reports an error runs in no passing case, and would come first.
        own = {name: own[name] for name in pointed_at}
    best = shown(ranked(own, failing, passing, passing_runs, pointed_at), pointed_at)
    return list(executor.ask(f"{SERVICES}:places", Input(""), path, bits=dict(best)) or ())


def leads(entry: Entry, functions: Iterable[str]) -> set[str]:
    """The function that raised, and those that are named after the culprit or a needed operator."""
    error = entry.mismatch and entry.mismatch.error
    module, _, raiser = ((error and error.frame) or "").partition(":")
    parts = (part.removeprefix("aten.").partition(".")[0] for part in entry.key.culprit[2:][-1:])
    names = {*needs.operators(entry.key.needs), *parts} - vocabulary.UNREMARKABLE

    def is_lead(function: str) -> bool:
        file, _, own = function.partition("#")[0].partition(":")
        if file.startswith(module.replace(".", "/")) and own.rpartition(".")[2] == raiser.rpartition(".")[2]:
            return True
        words = re.sub(r"[\W_]+", "_", f"_{file.rpartition('/')[2]}_{own}_").lower()
        return any(f"_{name.strip('_').lower()}_" in words for name in names)

    return set(filter(is_lead, functions))


def ranked(
    ran: Signal,
    failing: Sequence[Signal],
    passing: Sequence[Signal],
    passing_runs: signals.Counts,
    pointed_at: Container[str] = (),
) -> list[tuple[str, int]]:
    """Each function with the bit of its most suspect line, by Ochiai's measure."""

    def score(name: str, bit: int) -> float:
        failed, passed = (sum(bool(run.get(name, 0) & bit) for run in runs) for runs in (failing, passing))
        elsewhere = math.log2(1 + passing_runs.of(name, bit))
        weight = _FOR_A_LEAD if name in pointed_at else 1
        return weight * failed / math.sqrt(len(failing) * (failed + passed + elsewhere))

    best = {name: max((score(name, bit), bit) for bit in signals.bits(bits)) for name, bits in ran.items()}
    return [(name, best[name][1]) for name in sorted(best, key=lambda name: (-best[name][0], name))]


def shown(ranking: Sequence[tuple[str, int]], pointed_at: Container[str]) -> list[tuple[str, int]]:
    """An operator's own functions could take every place, and the fault be in a pass that it sets off."""
    other = [each for each in ranking if each[0] not in pointed_at][:1]
    first = [each for each in ranking if each not in other][: _SHOWN - len(other)]
    return [each for each in ranking if each in (*first, *other)]


def _run(executor: Executor, source: str, path: str) -> tuple[Verdict, Signal]:
    outcome = executor.run(Request(Input(source), Path(path), coverage=True, lines=True))
    return outcome.result.verdict, signals.lines(outcome.reached)
