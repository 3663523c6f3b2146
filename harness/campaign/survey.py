"""The task of finding out which of the paths asked for can be fuzzed."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from torchtrip.generators.base import cache
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.workers.installation import Installation
from torchtrip.harness.workers.interpreters import Interpreters
from torchtrip.oracles.types.paths import avoided_by_options, family, resolve
from torchtrip.oracles.types.stage import StageInfo


@dataclass(frozen=True)
class Plan:
    # Each path, and whether it was asked for by name.
    paths: dict[str, bool]
    # The names and labels of the stages that a finding on each path could turn out to belong to.
    stages: dict[str, set[str]]
    environments: list[dict[str, str]]
    # Whether the generator has yet to read torch's operator database.
    is_first_run: bool = False
    # By path, a name for those that are given the same cases, and its share of the time.
    sharing: dict[str, str] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class PlanTask:
    names: tuple[str, ...]

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Plan:
        # This starts the generator's interpreter, which imports torch while the others do.
        _ = interpreters.generator
        paths = interpreters.expand(self.names or ("default", "maintained-cheap"))
        installations = [runner.interpreter.installation for runner in interpreters.runners]
        known = [stage for installation in installations for stage in installation.stages]
        chains = {path: resolve(path, known) for path in paths}
        everything = Installation({}, tuple(known))
        return Plan(
            paths,
            {
                path: {n for s in chain for n in (s.name, s.label, *s.simpler, s.same_backend or s.name)}
                for path, chain in chains.items()
            },
            [installation.environment for installation in installations],
            not cache.is_filled(),
            {path: _sharing(path, chain, everything) for path, chain in chains.items()},
            _weights(chains, everything),
        )


def _sharing(path: str, chain: list[StageInfo], known: Installation) -> str:
    is_apart = any(s.own_cases for s in chain) or known.batch(path) > 1 or avoided_by_options(path, chain)
    return f"only {path}" if is_apart else family(path)


def _weights(chains: dict[str, list[StageInfo]], known: Installation) -> dict[str, float]:
    """Paths into one backend overlap, so six of them do not deserve six times the time of one."""
    backends = {
        path: (next((s.name for s in chain if s.own_cases), chain[0].name), known.is_slow(path))
        for path, chain in chains.items()
    }
    sizes = Counter(backends.values())
    return {
        path: math.prod(stage.weight for stage in chain) / math.sqrt(sizes[backends[path]])
        for path, chain in chains.items()
    }


@dataclass(frozen=True)
class ValidateTask:
    generator_options: GeneratorOptions
    paths: tuple[str, ...]

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> None:
        interpreters.generator.validate(dataclasses.replace(self.generator_options, paths=self.paths))


@dataclass(frozen=True)
class Probed:
    installation: Installation
    # See Runner.label.
    torch: str


@dataclass(frozen=True)
class ProbeTask:
    path: str

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Probed | str:
        """What will run the path, or why nothing can."""
        runner = interpreters.runner_for(self.path)
        return runner if isinstance(runner, str) else Probed(runner.interpreter.installation, runner.label)
