"""`check` and `assert_roundtrip`, for a model in hand."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.eager.case import (
    Call,
    Case,
    CaseError,
    as_arguments,
    calls_in,
    copies_of,
    in_mode,
    read_dynamic_dims,
    read_file_names,
)
from torchtrip.oracles.eager.copies import copy_model
from torchtrip.oracles.eager.data_set import DataSet
from torchtrip.oracles.eager.models import Models
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.stages.registry import all_stages, ignored_plugins, why_unavailable
from torchtrip.oracles.types import failing, words
from torchtrip.oracles.types.layers import at_fault
from torchtrip.oracles.types.paths import expand
from torchtrip.oracles.types.result import ARTIFACT_MISFIT, Result
from torchtrip.oracles.types.settings import GateOptions, Settings

File = str | os.PathLike[str]
Tolerance = float | Mapping[str | int, float]


class _Default(str):
    """Tells `paths` that were left out from those that were given."""


_DEFAULT = _Default("default")


def check(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    paths: str | Iterable[str] = _DEFAULT,
    dynamic_dims: Mapping[str | int, Sequence[Any] | Mapping[int, Any]] | None = None,
    training: bool = False,
    artifact: File | Iterable[File] = (),
    atol: Tolerance | None = None,
    rtol: Tolerance | None = None,
    metric: str | Iterable[str] = (),
    compare: Callable[[Any, Any], Any] | None = None,
    vary: bool = True,
    allow: str | Iterable[str] = (),
    ignore_outputs: str | int | Iterable[str | int] = (),
    data: Iterable[Any] | None = None,
    generate: int = 0,
    file_names: Mapping[str, str | torch.Tensor] | None = None,
    providers: str | Iterable[str] = (),
    session_options: Mapping[str, Any] | None = None,
) -> list[Result]:
    """Compare eager with each path on this call, and on calls with new values. There is one result a path.

    `dynamic_dims` maps an input's name or position to the dimensions whose size may change. The copies of
    the model are in eval mode unless `training` is set, and grad is on if it is on for the caller.

    `artifact` names saved files to compare with, in place of the default paths. `atol`, `rtol`, `metric` and
    `compare` set your own tolerance for the outputs. With `vary=False`, only this call is made. `allow` names
    rules that are not to fail `assert_roundtrip`, and `ignore_outputs` outputs that are not to be compared.

    `data` has more calls, as a DataLoader does, over which the metrics add up. `generate` feeds a language
    model its own cache for that many steps. `file_names` maps a file's names to the model's. `providers` and
    `session_options` are for the runtime of a path or a file that has such.

    This runs in the caller's process, on deep copies of the model and the inputs. It has no crash
    isolation: a segfault or a hang in torch takes the caller with it. `torchtrip check` has that.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if not (compare is None or callable(compare)):
        raise TypeError(f"compare must be a function, not {type(compare).__name__}")
    files = _files(artifact)
    settings = Settings.of(atol, rtol, metric, allow, ignore_outputs, generate, providers, session_options)
    chosen, folder = _expand(paths, files), os.getcwd()
    for reason in ignored_plugins():
        warnings.warn(f"torchtrip: {reason}", stacklevel=2)
    for path in chosen:
        # Probing starts devices, which must come before eager's first backward.
        why_unavailable(path)
    try:
        example = Call(as_arguments(args), dict(kwargs or {}))
    except CaseError as error:
        raise TypeError(str(error)) from None
    models = Models(lambda: in_mode(copy_model(model), training), is_repeatable=True, may_share=not training)
    with _keeping_random_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            dims, expressions = read_dynamic_dims(dynamic_dims or {})
            first = [example] if example.args or example.kwargs or data is None else []
            batches = DataSet(
                lambda: first if data is None else itertools.chain(first, calls_in(data, models, "data"))
            )
            case = Case(
                model=models,
                calls=lambda: copies_of(batches.head),
                data=batches,
                file_names=read_file_names(file_names or {}),
                training=training,
                no_grad=not torch.is_grad_enabled(),
                dynamic_dims=dims,
                dim_expressions=expressions,
                compare=compare,
                stop_sharing=models.stop_sharing,
            )
            gate = Gate(case, GateOptions(settings, None if vary else ()))
            _ = gate.reference
        except CaseError as error:
            raise ValueError(str(error)) from None
        results = [gate.with_layers(gate.blame(path)) for path in chosen]
        results += [gate.with_layers(gate.run_artifact(file, folder), True, folder) for file in files]
    if misfit := next((result for result in results if result.rule == ARTIFACT_MISFIT), None):
        raise ValueError(misfit.detail)
    named = dict.fromkeys(files, True) | chosen
    is_passing = not any(failing.fails(result, results, named) for result in results)
    if is_passing and (why := failing.unused_runtime(settings, results)):
        raise ValueError(why)
    return results


def assert_roundtrip(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    paths: str | Iterable[str] = _DEFAULT,
    artifact: File | Iterable[File] = (),
    strict: bool = False,
    **settings: Any,
) -> None:
    """Run `check`, whose keywords it takes, and raise AssertionError where `torchtrip check` would fail.

    A path or file that you name must pass. One of a group may also be missing, or refuse to convert the
    model, if another passes. With `strict` it may not. Each waiver that was needed is printed.

    Like `check`, this runs in the caller's process on deep copies, and has no crash isolation.
    """
    __tracebackhide__ = True
    files = _files(artifact)
    chosen = _expand(paths, files)
    results = check(model, args, kwargs, paths=chosen, artifact=files, **settings)
    named = {**chosen, **dict.fromkeys(files, True)}
    failed = [result for result in results if failing.fails(result, results, named, strict)]
    for result in results:
        for waiver in failing.waivers(result, result in failed):
            print(f"torchtrip: {result.path}: waived by {waiver}")
    if failed := failed or ([] if failing.has_compared(results) else results):
        lines = [f"{type(model).__name__} does not pass on {len(failed)} of {len(results)} paths:"]
        for result in failed:
            cause = f"{result.kind}, from {result.blamed}" if result.kind else result.rule
            lines.append(
                f"  {result.path}: {result.verdict}{f' ({cause})' if cause else ''}: {result.detail}"
            )
            if layer := at_fault(result.layers):
                lines.append(f"    {words.fault_label(layer).lower()}: {words.layer(layer)}")
            lines += [f"    {note}" for note in result.notes]
        raise AssertionError("\n".join(lines))


def _files(artifact: File | Iterable[File]) -> list[str]:
    given = [artifact] if isinstance(artifact, str | os.PathLike) else artifact
    files = [os.fspath(file) for file in given]
    if missing := next((file for file in files if not os.path.isfile(file)), None):
        raise FileNotFoundError(f"there is no file {missing}")
    return files


def _expand(paths: str | Iterable[str], files: Sequence[str]) -> dict[str, bool]:
    if files and paths is _DEFAULT:
        return {}
    asked = paths.split(",") if isinstance(paths, str) else paths
    chosen = expand((name.strip() for name in asked), all_stages())
    if not chosen and not files:
        raise ValueError("paths is empty, so nothing would be compared")
    return chosen


@contextlib.contextmanager
def _keeping_random_state() -> Iterator[None]:
    numpy = sys.modules.get("numpy.random")
    states = torch.get_rng_state(), random.getstate(), numpy and numpy.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        if numpy:
            numpy.set_state(states[2])
