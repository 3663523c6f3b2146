"""Finds the backends, which are the folders beside this file. It imports no torch."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable, Sequence

from torchtrip.oracles import stages
from torchtrip.oracles.types.backend import Backend, Component, Form, Package, Profile, SavedFormat
from torchtrip.oracles.types.paths import Path


@functools.cache
def by_package() -> dict[str, Backend]:
    found = pkgutil.iter_modules(stages.__path__, f"{stages.__name__}.")
    backends = {each.name: importlib.import_module(each.name).BACKEND for each in found if each.ispkg}
    return dict(sorted(backends.items(), key=lambda pair: (pair[1].order, pair[0])))


def component(culprit: Sequence[str]) -> Component:
    for start in (tuple(culprit[:2]), (culprit[0],)):
        for backend in by_package().values():
            if start in backend.components:
                return backend.components[start]
    return Component(culprit[0], project=None, form=Form())


def former_blame(culprit: tuple[str, ...]) -> list[tuple[str, ...]]:
    words = (backend.former_blame.get(culprit[:2]) for backend in by_package().values())
    return [(culprit[0], word, *culprit[2:]) for word in words if word]


def saved_formats() -> dict[str, SavedFormat]:
    """By the full name of each one's loader."""
    return {
        f"{package}.{loader}": kind
        for package, backend in by_package().items()
        for loader, kind in backend.saved_formats.items()
    }


def saved_suffixes() -> tuple[str, ...]:
    return tuple(sorted({suffix for kind in saved_formats().values() for suffix in kind.suffixes}))


@functools.cache
def profiles() -> dict[str, Profile]:
    return {name: profile for each in by_package().values() for name, profile in each.profiles.items()}


def avoided_by_settings(path: str) -> list[str]:
    settings = (setting for part in Path(path).parts for setting in part.settings)
    return [name for setting in settings for name in profiles().get(setting, Profile()).avoid]


def setup_for(text: str | None) -> list[str]:
    """That of each package that the text mentions, or with None, of all."""
    pairs = (pair for each in by_package().values() for pair in each.setup_of_packages.items())
    return [code for package, code in pairs if text is None or package in text]


def set_up(text: str | None) -> None:
    for code in setup_for(text):
        exec(code, {})


def last_backend(path: str) -> str:
    """The name of the path's last stage, or of the backend that this stage is given."""
    last = Path(path).parts[-1]
    for backend in by_package().values():
        if last.name in backend.default_backends:
            return last.options.get("backend", backend.default_backends[last.name])
    return last.name


@functools.lru_cache(maxsize=256)
def covered(path: str) -> tuple[Package, ...]:
    """The packages that the path runs, with that of its last compiler last."""
    names = map(last_backend, (*Path(path).prefixes, path))
    found = [
        package for name in names for each in by_package().values() for package in each.covers.get(name, ())
    ]
    return tuple(reversed(dict.fromkeys(reversed(found))))


@functools.lru_cache(maxsize=256)
def swept(paths: tuple[str, ...]) -> str:
    """The backend whose sweep the cases for these paths carry on, or the empty string.

    Each such backend's cases are to be numbered on their own, since the sweep walks by the numbers.
    """
    return slowest_swept({last_backend(path) for path in paths if not ends_sweep(Path(path).names)})


def slowest_swept(names: Collection[str]) -> str:
    costs = ((each.sweep.seconds, name) for name, each in profiles().items() if each.sweep and name in names)
    return max(costs, default=(0, ""))[1]


def ends_sweep(names: Iterable[str]) -> bool:
    return any(profiles().get(name, Profile()).ends_sweep for name in names)
