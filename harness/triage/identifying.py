"""Makes the experiments on a reduced failure from which its key follows."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from torchtrip.harness.identity.key import Key, key_of, unreduced_key
from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.triage.explaining import responsible_pass
from torchtrip.harness.triage.minimizing import Failure, Minimizer
from torchtrip.harness.workers.installation import release
from torchtrip.harness.workers.runner import Runner
from torchtrip.oracles.types.verdicts import Kind

# These say already that ordinary numbers will not do.
_SPECIAL_VALUES = {"data:nan", "data:inf"}


@dataclass(frozen=True)
class Identity:
    key: Key
    cause: Cause = ()
    aten_key: Key | None = None


def identify(runner: Runner, minimizer: Minimizer, failure: Failure) -> Identity:
    cause, symptom = minimizer.cause(failure), failure.symptom
    has_numbers = symptom.effect[0] in (Kind.VALUE, Kind.GRADIENT) and not _SPECIAL_VALUES.intersection(cause)
    rare_values = has_numbers and minimizer.needs_its_values(failure)
    # Each pass that hangs would cost the whole time limit.
    found = responsible_pass(runner, failure) if symptom.kind is not Kind.HANG else None
    passes = (found,) if found else runner.culprit(failure.case, failure.result)[1:]
    path, source = failure.path, failure.case.source
    key = key_of(
        path, symptom, failure.mismatch, cause, passes=passes, rare_values=rare_values, source=source
    )
    return Identity(_with_saver(key, runner), cause)


def with_aten_key(runner: Runner, minimizer: Minimizer, failure: Failure, identity: Identity) -> Identity:
    """Adds the key of the plainest rewriting as ATen calls that fails just as the case does."""
    *_, plainest = None, *minimizer.lowered(failure)
    key = identify(runner, minimizer, plainest).key if plainest else None
    # A rewriting that needs no operator of its own could stand for any.
    names_an_operator = key and any(":" not in need for need in key.needs)
    return dataclasses.replace(identity, aten_key=key if names_an_operator and key != identity.key else None)


def unreduced(runner: Runner, failure: Failure, mark: str) -> Identity:
    return Identity(_with_saver(unreduced_key(failure.path, failure.symptom, mark), runner))


def _with_saver(key: Key, runner: Runner) -> Key:
    saver = runner.saver if runner.crosses_versions(key.path) else None
    return dataclasses.replace(key, saved_with=str(release(saver.interpreter.environment))) if saver else key
