"""Private names of the ONNX exporter and its optimizer."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
from collections.abc import Collection
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import probes, tables
from torchtrip.oracles.compat.export import why_not_importable
from torchtrip.oracles.types.reach import Note, Table, Watch

_REWRITER, _REWRITE_RULES = "onnxscript.rewriter", "_DEFAULT_REWRITE_RULES"
_ONNX_PASSES = "torch.onnx._internal.exporter._fx_passes"


def why_no_exporter() -> str | None:
    if not has_two_exporters():
        return f"torch {torch.__version__} cannot turn an export into ONNX. Use --python with a newer torch."
    return why_not_importable("onnxruntime")


def has_two_exporters() -> bool:
    return "dynamo" in inspect.signature(importlib.import_module("torch.onnx").export).parameters


def named_rules() -> dict[str, Any]:
    """The rules of the ONNX exporter's optimizer."""
    rules = getattr(importlib.import_module(_REWRITER), _REWRITE_RULES, ())
    return {_rule_name(rule): rule for rule in rules}


def rewrite_rules() -> list[str]:
    return list(named_rules())


def without_rewrite_rules(names: Collection[str]) -> contextlib.AbstractContextManager[Any]:
    rewriter = importlib.import_module(_REWRITER)
    kept = tuple(rule for rule in getattr(rewriter, _REWRITE_RULES) if _rule_name(rule) not in names)
    # The optimizer rejects an empty list.
    idle = rewriter.pattern.RewriteRule(lambda op, x: op.NoSuchOperator(x), lambda op, x: op.Identity(x))
    return mock.patch.object(rewriter, _REWRITE_RULES, (*kept, idle))


def _registry_class() -> Any:
    return importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry


def decomposed(program: Any) -> Any:
    """The exporter keeps each operator that it has a translation of."""
    passes = importlib.import_module(_ONNX_PASSES)
    return passes.decompose_with_registry(program, _registry_class().from_torchlib())


def without_type_promotion() -> contextlib.AbstractContextManager[Any]:
    passes = importlib.import_module(_ONNX_PASSES)
    # Older releases go on with what it returns.
    return mock.patch.object(passes, "insert_type_promotion_nodes", lambda module: module)


def _rule_name(rule: Any) -> str:
    """A rule that was made from two functions has no name, and goes by the pattern that it looks for."""
    if rule.name:
        return str(rule.name)
    text = " ".join(str(rule._target_pattern).split())
    # Its values are named by their addresses, which would give each process another key.
    addresses = list(dict.fromkeys(re.findall(r"anonymous:\d+", text)))
    return re.sub(r"anonymous:\d+", lambda found: f"v{addresses.index(found[0])}", text)


@functools.cache
def keep_registry() -> None:
    """No stage gives a table of its own translations, which would be written into the registry."""
    with contextlib.suppress(ImportError, AttributeError):
        registry = _registry_class()
        registry.from_torchlib = staticmethod(functools.cache(registry.from_torchlib))


@functools.cache
def _translations() -> set[str]:
    registry = _registry_class().from_torchlib()
    names = (key.name() if isinstance(key, torch._ops.OpOverload) else key for key in registry.functions)
    operators = (name for name in names if isinstance(name, str) and re.match(r"(aten|prims)::", name))
    return {name.replace("::", ".") + ("" if "." in name else ".default") for name in operators}


def _watch_translations(note: Note) -> Watch:
    def seen(result: Any, node: Any, *_: Any) -> None:
        if result[0] is not None:
            note(str(node.target))

    scripted = importlib.import_module("onnxscript").OnnxFunction

    def used(result: Any, translation: Any, *_: Any) -> None:
        function = translation.function
        probes.note_whole(function.__code__)
        for helper in map(function.__globals__.get, function.__code__.co_names):
            if isinstance(helper, scripted) and helper is not translation:
                used(result, helper)

    dispatching = importlib.import_module("torch.onnx._internal.exporter._dispatching")
    return tables.all_of(
        tables.after(dispatching, "dispatch", seen), tables.after(scripted, "__call__", used)
    )


def watch_rewrite_rules(note: Note) -> Watch:
    def seen(result: Any, rule: Any, *_: Any) -> None:
        if result is not None:
            note(_rule_name(rule))

    return tables.after(
        importlib.import_module("onnxscript.rewriter.pattern").RewriteRule, "try_rewrite", seen
    )


TABLES = (
    tables.CORE_ATEN,
    Table("ONNX translations", _translations, _watch_translations, has_operators=True),
    Table("ONNX rewrite rules", functools.cache(lambda: set(rewrite_rules())), watch_rewrite_rules),
)
