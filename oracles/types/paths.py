"""The grammar of paths, as in `export+onnx:opset=18`, their groups, and blame."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from torchtrip.oracles.types import own_operators
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Stage, StageInfo
from torchtrip.oracles.types.verdicts import Verdict

# What a first stage takes.
MODULE = "module"
# What a plug-in that did not load takes and gives, so that any path with it can say why it is unavailable.
ANYTHING = "*"

# These run compilers, repeat an export or need a custom operator, and `all` is better without them.
_BESIDE_ALL = ("maintained", "maintained-cheap", own_operators.GROUP)

S = TypeVar("S", Stage, StageInfo)


class PathError(ValueError):
    """A path is misspelt, or its stages do not fit together."""


class Part(NamedTuple):
    """One stage of a path, with its settings as written, such as "opset=18"."""

    name: str
    settings: tuple[str, ...] = ()

    @property
    def options(self) -> dict[str, str]:
        return {name: text for name, _, text in (setting.partition("=") for setting in self.settings)}

    def __str__(self) -> str:
        return ":".join((self.name, *self.settings))


class Path(str):
    """A path, parsed once. It is still its text, so it serves as a key and in JSON. `resolve` checks it."""

    parts: tuple[Part, ...]

    def __new__(cls, text: str) -> Path:
        if isinstance(text, Path):
            return text
        path = super().__new__(cls, text)
        words = (part.split(":") for part in text.split("+"))
        path.parts = tuple(Part(name, tuple(settings)) for name, *settings in words)
        return path

    @classmethod
    def of(cls, *parts: Part | str) -> Path:
        return cls("+".join(map(str, parts)))

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def family(self) -> str:
        return self.parts[0].name

    @property
    def prefixes(self) -> list[Path]:
        """The shorter paths with which it starts, shortest first."""
        return [Path.of(*self.parts[:length]) for length in range(1, len(self.parts))]

    def with_sorted_options(self) -> Path:
        return Path.of(*(Part(name, tuple(sorted(settings))) for name, settings in self.parts))

    def with_options(self, changes: Mapping[str, Any]) -> Path:
        """With these options of its last stage set, or taken out where they are None."""
        *earlier, last = self.parts
        settings = (
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in {**last.options, **changes}.items()
            if value is not None
        )
        return Path.of(*earlier, Part(last.name, tuple(settings)))


def resolve(path: str, stages: Sequence[S]) -> list[S]:
    """The stages of `path`. One name can mean two stages: `save` depends on what it is given."""
    chain: list[S] = []
    for name in Path(path).names:
        given = chain[-1].gives if chain else MODULE
        fitting = {
            stage.name: stage for stage in stages if {stage.takes, given} & {ANYTHING} or stage.takes == given
        }
        if name not in fitting:
            usable = sorted(name for name, stage in fitting.items() if stage.takes != ANYTHING)
            raise PathError(_explain_misfit(path, name, chain, usable, stages))
        chain.append(fitting[name])
    options(path, chain)
    return chain


def _explain_misfit(path: str, name: str, chain: list[S], fitting: list[str], stages: Sequence[S]) -> str:
    known: set[str] = {stage.name for stage in stages}
    if name not in known:
        close = difflib.get_close_matches(name, [*known, *([] if chain else groups(stages))], n=1)
        if name in groups(stages):
            advice = "It is a group, which takes neither options nor further stages."
        elif "=" in name:
            advice = "Each option follows a colon, as in compile:backend=eager:dynamic=true."
        else:
            advice = f"Did you mean {close[0]!r}?" if close else f"The stages are {', '.join(sorted(known))}."
        return f"unknown stage {name!r} in path {path!r}. {advice}"
    if not chain:
        return f"path {path!r} cannot start with {name!r}. A path starts with one of {', '.join(fitting)}."
    followers = f"It can be followed by {', '.join(fitting)}." if fitting else "It ends a path."
    return f"in path {path!r}, {name!r} cannot follow {chain[-1].name!r}. {followers}"


def options(path: str, chain: Sequence[S]) -> list[dict[str, Any]]:
    """The options that `path` gives to each of its stages."""
    return [
        {} if stage.takes == ANYTHING else _read_options(stage, part.settings)
        for part, stage in zip(Path(path).parts, chain, strict=False)
    ]


def _read_options(stage: Stage | StageInfo, settings: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if name not in stage.options:
            listed = ", ".join(f"{other}={_form(kind)}" for other, kind in stage.options.items())
            advice = f"Its options are {listed}." if listed else "It has none."
            raise PathError(f"unknown option {name!r} of the stage {stage.name}. {advice}")
        if name in given:
            raise PathError(f"the option {name} of the stage {stage.name} is given twice")
        if (value := _read_value(stage.options[name], text)) is None:
            form = _form(stage.options[name])
            raise PathError(f"bad option {setting!r} of the stage {stage.name}. Write {name}={form}.")
        given[name] = value
    return given


def _read_value(kind: str | Sequence[str], text: str) -> Any:
    if kind == "bool":
        return {"true": True, "false": False}.get(text.lower())
    if kind == "int":
        return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None
    if kind == "str":
        # Values end up in source code and in the names of folders.
        return text if re.fullmatch(r"[\w.-]+", text) else None
    return text if text in kind else None


def _form(kind: str | Sequence[str]) -> str:
    return (
        {"bool": "true|false", "int": "N", "str": "NAME"}[kind] if isinstance(kind, str) else "|".join(kind)
    )


def plainer(path: str, last: StageInfo) -> list[Path]:
    """The path with each setting of its last stage that does less than its own, the plainest first.

    Those are the settings in `simpler`. Each does less than the next, and the last is the default.
    After them comes the path itself without its `own_options`, if it has any.
    """
    if not last.settings:
        return []
    path, option = Path(path), last.settings[0].partition("=")[0]
    values = [setting.partition("=")[2] for setting in last.settings]
    own = path.parts[-1].options.get(option, values[-1])
    # Of a value that it does not list, such as a user's own backend, only the first is sure to be a part.
    earlier = values[: values.index(own) if own in values else 1]
    bare = path.with_options(dict.fromkeys(last.own_options))
    return [*(bare.with_options({option: value}) for value in earlier), *([bare] if bare != path else [])]


def swaps(path: str, stages: Sequence[StageInfo]) -> list[Path]:
    """The path with each `simpler` stage in place of its last. One that does not fit there stands alone."""
    last, earlier = resolve(path, stages)[-1], Path(path).parts[:-1]
    fitting = {stage.name for stage in stages if stage.takes == last.takes}
    names = (name for name in last.simpler if name not in last.settings)
    return [Path.of(*earlier, name) if name in fitting else Path(name) for name in names]


def shortest_to(stage: S, stages: Sequence[S]) -> str | None:
    """A path that ends in this stage, where a first stage gives what it takes."""
    if stage.takes == MODULE:
        return stage.name
    firsts = (first for first in stages if (first.takes, first.gives) == (MODULE, stage.takes))
    return next((f"{first.name}+{stage.name}" for first in firsts), None)


def groups(stages: Sequence[S]) -> dict[str, list[str]]:
    """Each stage says which groups its paths belong to. `all` has the paths of most others."""
    members: list[tuple[str, str]] = [
        (group, path) for stage in stages for group, paths in stage.groups.items() for path in paths
    ]
    found: dict[str, list[str]] = {}
    for group, path in dict.fromkeys(
        (*members, *(("all", path) for group, path in members if group not in _BESIDE_ALL))
    ):
        found.setdefault(group, []).append(path)
    return found


def expand(asked: Iterable[str], stages: Sequence[S]) -> dict[str, bool]:
    """Each path that was asked for, in order, and whether that was by name rather than by group."""
    known = groups(stages)
    paths: dict[str, bool] = {}
    for name in asked:
        for path in map(Path, known.get(name, (name,))):
            paths[path] = paths.get(path, False) or name not in known
    return paths


def blame(path: str, chain: Sequence[StageInfo], run: Callable[[str], Result]) -> Result:
    """Run `path`. A finding is replaced by that of the shortest prefix, or plainest setting, that has one."""
    result = run(path)
    if result.verdict is not Verdict.FINDING:
        return _with_exact_parts(result, Path(path), chain, run)
    run, settings = functools.cache(run), plainer(path, chain[-1])
    # Each setting does the work of those before it, so one that passes clears them.
    fullest = len(chain[-1].settings) - 2
    if 0 < fullest < len(settings) and run(settings[fullest]).verdict is Verdict.PASS:
        settings = settings[fullest + 1 :]
    for prefix in (*Path(path).prefixes, *settings):
        earlier = run(prefix)
        if earlier.verdict is Verdict.FINDING:
            return dataclasses.replace(earlier, path=path, blamed=prefix)
    return dataclasses.replace(result, blamed=path)


def _with_exact_parts(
    result: Result, path: Path, chain: Sequence[StageInfo], run: Callable[[str], Result]
) -> Result:
    """A stage that is its own reference passes only if the part of it that must equal eager does."""
    for at, stage in enumerate(chain):
        if stage.exact_part and result.verdict not in (Verdict.INVALID, Verdict.UNAVAILABLE):
            exact = run(other := Path.of(*path.parts[:at], stage.exact_part))
            if exact.verdict is Verdict.FINDING:
                return dataclasses.replace(exact, path=path, blamed=other)
            if result.verdict is Verdict.PASS and exact.verdict is not Verdict.PASS:
                result = dataclasses.replace(exact, path=path, detail=f"on {other}: {exact.detail}")
    return result
