"""Fills a function's body with statements drawn from the features that are on."""

from __future__ import annotations

from torchtrip.generators.base.feature import Feature
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.program.scope import Scope

# Each try succeeds about half the time, so running out means that nothing fits.
_TRIES = 40


def make_room(scope: Scope, calls: int) -> None:
    """Most programs are smaller than a feature of several operator calls, and grow to hold it."""
    program = scope.program
    if scope.is_entry and not program.policy.options.ops:
        scope.journal.assign(program, "size", max(program.size, len(program.operators) + calls))


def write(scope: Scope, feature: Feature) -> None:
    if feature.build is None or feature.size > scope.program.remaining:
        raise Reject
    scope.program.note(feature.name)
    feature.build(scope)


def write_any(scope: Scope) -> None:
    table = scope.program.policy.statements
    if not table:
        raise Reject
    scope.journal.first_of(_TRIES, lambda: write(scope, scope.chooser.weighted(table)))


def write_some(scope: Scope, most: int = 3) -> None:
    """One statement, and up to `most` while the program has room."""
    write_any(scope)
    for _ in range(scope.chooser.below(most)):
        if scope.program.remaining:
            write_any(scope)
