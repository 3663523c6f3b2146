"""The table of stages: ours, and those that other packages add through the `torchtrip.stages` entry point."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import re
import warnings
from operator import eq, ge, gt, le, lt, ne

import torch

from torchtrip.oracles.stages import backends
from torchtrip.oracles.stages.plugin_trial import fatal_imports
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import Stage, package_name

ENTRY_POINT = "torchtrip.stages"
_COMPARISONS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


@functools.cache
def built_in() -> tuple[Stage, ...]:
    """Every stage that is a global of a module which a backend names."""
    found: dict[int, Stage] = {}
    for package, backend in backends.by_package().items():
        for module in backend.modules:
            names = vars(importlib.import_module(f"{package}.{module}"))
            found.update((id(value), value) for value in names.values() if isinstance(value, Stage))
    return tuple(found.values())


def all_stages() -> tuple[Stage, ...]:
    return _load()[0]


def ignored_plugins() -> tuple[str, ...]:
    """For each plug-in that was left out, a sentence that says why."""
    return _load()[1]


@functools.cache
def _load() -> tuple[tuple[Stage, ...], tuple[str, ...]]:
    stages, ignored = list(built_in()), []
    entries = sorted(importlib.metadata.entry_points(group=ENTRY_POINT), key=lambda e: (e.name, e.value))
    fatal = fatal_imports(entries)
    for entry in entries:
        stage = _broken(entry, fatal[entry]) if entry in fatal else _load_plugin(entry)
        namesakes = [other for other in stages if other.name == stage.name]
        is_taken = any(stage.takes in (other.takes, paths.ANYTHING) for other in namesakes)
        if is_taken or stage.name in paths.groups(stages):
            ignored.append(f"the plug-in {entry.value} is ignored, since the name {stage.name!r} is taken")
        elif namesakes and stage.label == stage.name:
            stages.append(stage.changed(label=f"{stage.takes}+{stage.name}"))
        else:
            stages.append(stage)
    return tuple(stages), tuple(ignored)


def _load_plugin(entry: importlib.metadata.EntryPoint) -> Stage:
    try:
        stage = entry.load()
    except (Exception, SystemExit) as error:
        return _broken(entry, f"importing {entry.value} raised {type(error).__name__}: {error}")
    if not isinstance(stage, Stage):
        return _broken(entry, f"{entry.value} is not a torchtrip.Stage")
    return stage.changed(is_plugin=True)


def _broken(entry: importlib.metadata.EntryPoint, problem: str) -> Stage:
    """A broken plug-in becomes an unavailable stage, and leaves the others working."""
    return Stage(entry.name, paths.ANYTHING, paths.ANYTHING, probe=lambda: problem)


def resolve(path: str) -> list[Stage]:
    return paths.resolve(path, all_stages())


@functools.cache
def why_unavailable(path: str) -> str | None:
    """Also readies the process for the path, so it must come before a case is loaded."""
    stages = resolve(path)
    for stage, options in zip(stages, paths.options(path, stages), strict=True):
        if reason := prepare(stage) or _probe(stage) or stage.setup.probe_options(options):
            return reason
    return None


@functools.cache
def _probe(stage: Stage) -> str | None:
    return stage.setup.probe()


@functools.cache
def prepare(stage: Stage) -> str | None:
    """Run the stage's set-up and imports, or say why not. This starts no thread, so a fork may follow."""
    for requirement in (*stage.setup.packages, *stage.setup.other_packages):
        if (version := version_of(package := package_name(requirement))) is None:
            return f"{package} is not installed. Install the release that fits this torch, or use --python."
        if not satisfies(version, requirement):
            return f"{stage.name} needs {requirement}, and {version} is installed."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            set_up(stage)
            for module in stage.setup.imports:
                stage.setup.importer(module)
    except Exception as error:
        # A stage that names no package leaves it to its probe to say what is missing.
        if stage.setup.packages:
            return (
                f"{stage.name} does not load beside torch {torch.__version__} ({error}). "
                "Install the releases that are built for this torch, or use --python."
            )
    return None


def set_up(stage: Stage) -> None:
    backends.set_up(" ".join(stage.setup.imports))
    exec(stage.setup.code_for(None), {"torch": torch})


def satisfies(version: str, requirement: str) -> bool:
    """A bound of {torch} only guides installing: a package may well work beside another patch release."""
    # torch's own class, since `packaging` may not be installed beside it.
    installed = torch.torch_version.TorchVersion(version.partition("+")[0])
    bounds = re.findall(r"([<>]=?|[=!]=) *([\d.]*\d)(?: *,| *$)", requirement)
    return all(_COMPARISONS[sign](installed, bound) for sign, bound in bounds)


def version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
