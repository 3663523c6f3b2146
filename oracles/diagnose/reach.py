"""Which operators, decompositions, lowerings, patterns and translations a path's run reaches."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchtrip.oracles.compat.tables import watch_arguments
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.reach import ARGUMENTS, SEPARATOR, Names, Table

# What a private table raises on a torch that has moved it. That kind then goes unreported.
_MOVED = (ImportError, AttributeError, TypeError)
# By path and kind, the names that this process has counted.
_counted: dict[tuple[str, str], set[str]] = defaultdict(set)


@functools.cache
def _tables(path: str) -> Sequence[Table]:
    stages = registry.resolve(path)
    tables = stages[-1].diagnosis.tables(paths.options(path, stages)[-1])
    return tables if tables and not registry.why_unavailable(path) else ()


@contextlib.contextmanager
def recording(path: str, arguments: bool = False) -> Iterator[dict[str, set[str]]]:
    """Fills the names of each kind while `path` runs. A path with no such tables costs nothing."""
    reached: dict[str, set[str]] = {table.kind: set() for table in _tables(path)}

    @contextlib.contextmanager
    def forgotten() -> Iterator[None]:
        before = {kind: set(names) for kind, names in reached.items()}
        yield
        for kind, names in reached.items():
            names &= before[kind]

    with contextlib.ExitStack() as stack:
        for table in _tables(path):
            with contextlib.suppress(*_MOVED):
                stack.enter_context(table.watch(reached[table.kind].add))
                if table.around_setup:
                    stack.enter_context(table.around_setup(forgotten))
        if arguments and reached:
            stack.enter_context(watch_arguments(reached.setdefault(ARGUMENTS, set()).add))
        yield reached


def universe(path: str) -> dict[str, set[str]]:
    """All that there is of each kind on this torch. A table may grow as the backend first converts."""
    found = {}
    for table in _tables(path):
        with contextlib.suppress(*_MOVED):
            found[table.kind] = table.entries()
    return found


def counts(path: str, reached: Names) -> dict[str, int]:
    """A run's part of a tally: 1 for each name that it reached, and once in a process 0 for the others."""
    found = {f"{ARGUMENTS}{SEPARATOR}{name}": 1 for name in reached.get(ARGUMENTS, ())}
    for kind, names in universe(path).items():
        met = names.intersection(reached.get(kind, ()))
        found |= {
            f"{kind}{SEPARATOR}{name}": int(name in met) for name in met | (names - _counted[path, kind])
        }
        _counted[path, kind] |= names
    return found
