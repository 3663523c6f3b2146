"""The task of finding out which of the paths asked for can be fuzzed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from torchtrip.generators.base import cache
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.workers.interpreters import Interpreters


@dataclass(frozen=True)
class Plan:
    # Each path, and whether it was asked for by name.
    paths: dict[str, bool]
    # The stages that a finding on each path could turn out to belong to.
    stages: dict[str, set[str]]
    environments: list[dict[str, str]]
    # Whether the generator has yet to read torch's operator database.
    is_first_run: bool = False


@dataclass(frozen=True)
class PlanTask:
    names: tuple[str, ...]

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Plan:
        # This starts the generator's interpreter, which imports torch while the others do.
        _ = interpreters.generator
        paths = interpreters.expand(self.names)
        simpler = [
            (s.name, other) for r in interpreters.runners for s in r.interpreter.stages for other in s.simpler
        ]
        stages = {}
        for path in paths:
            names = set(path.split("+"))
            names |= {other for name, other in simpler if name in names}
            stages[path] = names | {"export+save"} if "save" in names else names
        return Plan(
            paths,
            stages,
            [runner.interpreter.environment for runner in interpreters.runners],
            not cache.is_filled(),
        )


@dataclass(frozen=True)
class ValidateTask:
    generator_options: GeneratorOptions
    paths: tuple[str, ...]

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> None:
        interpreters.generator.validate(dataclasses.replace(self.generator_options, paths=self.paths))


@dataclass(frozen=True)
class Probed:
    environment: dict[str, str]
    # See Runner.label.
    torch: str


@dataclass(frozen=True)
class ProbeTask:
    path: str

    def run(self, interpreters: Interpreters, should_stop: Callable[[], bool]) -> Probed | str:
        """What will run the path, or why nothing can."""
        runner = interpreters.runner_for(self.path)
        return runner if isinstance(runner, str) else Probed(runner.interpreter.environment, runner.label)
