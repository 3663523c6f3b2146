"""The tasks of finding out which of the paths asked for can be fuzzed."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.campaign.settings import Settings
from torchtrip.harness.campaign.tally import AIMED, TOUR
from torchtrip.harness.triage.raw_failure import torch_label
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.interpreters import Interpreters, Unavailable
from torchtrip.oracles.stages.backends import avoided_by_settings, covered
from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.request import Input
from torchtrip.oracles.types.stage import StageInfo

# Packages that were installed without bytecode are compiled first.
_READING_SECONDS = 600.0
# Most users run Inductor, and it has as much code as the other compilers together.
_NATIVE_WEIGHT = 1.5


@dataclass(frozen=True)
class Plan:
    # Each path, and whether it was asked for by name.
    paths: dict[str, bool]
    # By path, those that are `blamable`.
    stages: dict[str, set[str]]
    environments: list[dict[str, str]]
    # Whether the generator has yet to read torch's operator database.
    is_first_run: bool = False
    # By path, a name for those that are given the same cases, and its share of the time.
    sharing: dict[str, str] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)


def plan(names: tuple[str, ...], interpreters: Interpreters, _: object) -> Plan:
    paths = interpreters.expand(names or ("default", "maintained-cheap"))
    everything = Build({}, tuple(interpreters.stages))
    chains = {path: everything.resolve(path) for path in paths}
    # No case of a user's operator may go without its check.
    together = own_operators.GROUP if own_operators.CHECK in paths else ""
    return Plan(
        paths,
        {path: everything.blamable(path) for path in paths},
        [executor.build.described for executor in interpreters.executors],
        interpreters.generator.is_first_run(),
        {path: together or _sharing(path, chain, everything) for path, chain in chains.items()},
        _weights(chains, everything),
    )


def _sharing(path: str, chain: list[StageInfo], known: Build) -> str:
    is_apart = any(s.own_cases for s in chain) or known.batch(path) > 1 or avoided_by_settings(path)
    return f"only {path}" if is_apart else chain[0].name


def _weights(chains: dict[str, list[StageInfo]], known: Build) -> dict[str, float]:
    """Paths into one backend overlap, so six of them do not deserve six times the time of one."""
    backends = {
        path: (next((s.name for s in chain if s.own_cases), chain[0].name), known.is_slow(path))
        for path, chain in chains.items()
    }
    sizes = Counter(backends.values())
    return {
        path: math.prod(stage.weight for stage in chain)
        * (_NATIVE_WEIGHT if known.is_slow(path) else 1)
        / math.sqrt(sizes[backends[path]])
        for path, chain in chains.items()
    }


def validate(options: GeneratorOptions, interpreters: Interpreters, _: object) -> None:
    interpreters.generator.validate(options)


@dataclass(frozen=True)
class Probed:
    build: Build
    # The label of its torch.
    torch: str
    catalogues: dict[str, int] = field(default_factory=dict)
    # By package, the lines in each function. None where the path is not guided.
    sizes: dict[str, dict[str, int]] | None = None


def probe(
    path: str, settings: Settings, packages: list[str], interpreters: Interpreters, _: object
) -> Probed | Unavailable:
    """What will run the path, or why nothing can. The sizes of `packages` are known already."""
    try:
        executor = interpreters.executor_for(path)
    except Unavailable as unavailable:
        return unavailable
    # It reads the build's files, which a Dask worker has and the controller may not.
    _ = executor.build.fingerprint
    is_guided = settings.keeps_seeds and covered(path) and not executor.saver(path)
    is_measured = is_guided or settings.near
    catalogues = interpreters.generator.catalogues(GeneratorOptions((path,))) if settings.is_free else {}
    if settings.near and catalogues:
        aimed = interpreters.generator.catalogues(GeneratorOptions((path,), near=settings.near))
        catalogues = {AIMED + name: size for name, size in aimed.items()} | catalogues
    elif catalogues:
        toured = interpreters.generator.catalogues(GeneratorOptions((path,), is_tour=True))
        catalogues |= {TOUR + name: size for name, size in toured.items()}
    return Probed(
        executor.build,
        torch_label(executor, path),
        catalogues,
        executor.ask("function_sizes", Input(""), path, _READING_SECONDS, known=packages)
        if is_measured
        else None,
    )
