"""Turns paths into tags, which templates and features use to say where they belong.

Every stage's name is a tag. The others are:

    jit       stays inside TorchScript, and so runs eager's own kernels
    traced    recorded by the TorchScript tracer
    dynamo    captured from bytecode
    static    refuses shapes and branches that depend on values
    foreign   runs other kernels than eager, and has strides of its own
    portable  has a small set of operators and dtypes, and no state
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch

_IMPLIED = {
    **dict.fromkeys(("freeze", "save", "nnc", "decompose"), ""),
    "script": "jit",
    "trace": "jit traced",
    "optimize": "freeze",
    "onednn": "freeze",
    "mobile": "freeze",
    "lite": "save",
    "flatbuffer": "lite save",
    "backport": "lite save",
    "convert": "static",
    "export": "static",
    "export-strict": "export static dynamo",
    "compile": "dynamo foreign",
    "aoti": "foreign",
    "xla": "foreign",
    "onnx": "foreign portable",
    "onnx-legacy": "onnx traced foreign portable",
    "executorch": "foreign portable",
    "xnnpack": "executorch foreign portable",
}
_JIT_PATHS = ("script+save", "script+freeze", "script+mobile+lite", "trace+save", "trace+freeze")
_OTHER_PATHS = ("export", "xla")


@dataclass(frozen=True)
class Target:
    # Of the one path that this case is written for.
    tags: frozenset[str]
    # Of the other paths with the same first stage, which will be given the case too.
    nearby: frozenset[str]
    # Whether tensors made inside forward must name their device.
    names_device: bool


@functools.lru_cache(maxsize=256)
def targets(paths: tuple[str, ...]) -> tuple[Target, ...]:
    if not paths:
        anything = (_JIT_PATHS if hasattr(torch.jit, "script") else ()) + _OTHER_PATHS
        return tuple(Target(_tags(path), frozenset(), names_device=True) for path in anything)
    names_device = any("xla" in _tags(path) for path in paths)
    return tuple(Target(_tags(path), _nearby(path, paths), names_device) for path in paths)


def _tags(path: str) -> frozenset[str]:
    stages = path.split("+")
    # A stage that is not listed is a backend's own.
    return frozenset(stages).union(*(_IMPLIED.get(stage, "foreign").split() for stage in stages))


def _nearby(path: str, paths: tuple[str, ...]) -> frozenset[str]:
    first = path.split("+")[0]
    return frozenset().union(*(_tags(other) for other in paths if other.split("+")[0] == first))
