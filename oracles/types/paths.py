"""The grammar of paths, and blame. Free of torch, so the controlling process can import it."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from torchtrip.oracles.types.verdicts import Result, Verdict

# What a first stage takes.
MODULE = "module"

_TORCHSCRIPT = (
    *("trace", "script", "trace+freeze", "script+freeze", "trace+save", "script+save"),
    *("trace+freeze+optimize", "script+freeze+optimize", "script+freeze+save"),
    *("script+nnc", "trace+freeze+onednn"),
)
_MOBILE = (
    *("trace+mobile", "script+mobile", "trace+lite", "script+lite", "trace+mobile+lite"),
    *("script+mobile+lite", "script+flatbuffer", "script+backport"),
)
_EXPORT = (
    *("export", "export-strict", "export+save", "export+decompose", "export+onnx", "onnx-legacy"),
    *("export+executorch", "export+xnnpack", "script+convert"),
)
# `compile` and `aoti` take seconds a case, so no group has them.
GROUPS: dict[str, tuple[str, ...]] = {
    "default": (
        *("trace", "script", "trace+freeze", "script+freeze", "trace+save", "script+save"),
        *("trace+freeze+optimize", "script+freeze+optimize", "script+lite"),
        *("trace+mobile+lite", "script+mobile+lite", "xla"),
        *("export", "export-strict", "export+save", "export+decompose"),
    ),
    "torchscript": _TORCHSCRIPT,
    "mobile-all": _MOBILE,
    "export-all": _EXPORT,
    "all": (*_TORCHSCRIPT, *_MOBILE, "xla", *_EXPORT),
}


class PathError(ValueError):
    """A path is misspelt, or its stages do not fit together."""


class Link(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def takes(self) -> str: ...
    @property
    def gives(self) -> str: ...


L = TypeVar("L", bound=Link)


def resolve(path: str, stages: Sequence[L]) -> list[L]:
    """The stages of `path`. One name can mean two stages: `save` depends on what it is given."""
    chain: list[L] = []
    for name in path.split("+"):
        given = chain[-1].gives if chain else MODULE
        fitting = {stage.name: stage for stage in stages if stage.takes == given}
        if name not in fitting:
            raise PathError(_explain_misfit(path, name, chain, sorted(fitting), stages))
        chain.append(fitting[name])
    return chain


def _explain_misfit(path: str, name: str, chain: list[L], fitting: list[str], stages: Sequence[L]) -> str:
    names = {stage.name for stage in stages}
    if name not in names:
        close = difflib.get_close_matches(name, [*names, *([] if chain else GROUPS)], n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The stages are {', '.join(sorted(names))}."
        return f"unknown stage {name!r} in path {path!r}. {advice}"
    if not chain:
        return f"path {path!r} cannot start with {name!r}. A path starts with one of {', '.join(fitting)}."
    options = f"It can be followed by {', '.join(fitting)}." if fitting else "It ends a path."
    return f"in path {path!r}, {name!r} cannot follow {chain[-1].name!r}. {options}"


def expand(names: Iterable[str]) -> dict[str, bool]:
    """Each path that `names` mean, in order, and whether it was asked for by name rather than by group."""
    paths: dict[str, bool] = {}
    for name in names:
        for path in GROUPS.get(name, (name,)):
            paths[path] = paths.get(path, False) or name not in GROUPS
    return paths


def family(path: str) -> str:
    return path.partition("+")[0]


def prefixes(path: str) -> list[str]:
    names = path.split("+")
    return ["+".join(names[:length]) for length in range(1, len(names) + 1)]


def is_quick(path: str) -> bool:
    """Whether it takes milliseconds even the first time. Only TorchScript's own stages do."""
    return any(path in prefixes(known) for known in (*_TORCHSCRIPT, *_MOBILE))


def blame(path: str, run: Callable[[str], Result]) -> Result:
    """Run `path`. A finding is replaced by that of the shortest prefix that has one."""
    result = run(path)
    if result.verdict is not Verdict.FINDING:
        return result
    for prefix in prefixes(path)[:-1]:
        earlier = run(prefix)
        if earlier.verdict is Verdict.FINDING:
            return dataclasses.replace(earlier, path=path, blamed=prefix)
    return dataclasses.replace(result, blamed=path)
