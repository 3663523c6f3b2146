"""`check` and `assert_roundtrip`, for a model in hand."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.diagnose.layers import with_layers
from torchtrip.oracles.eager.case import (
    Call,
    Case,
    CaseError,
    as_arguments,
    copies_of,
    in_mode,
    read_dynamic_dims,
)
from torchtrip.oracles.eager.copies import copy_model
from torchtrip.oracles.eager.models import Models
from torchtrip.oracles.run import variation
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages.registry import all_stages, ignored_plugins, why_unavailable
from torchtrip.oracles.types import words
from torchtrip.oracles.types.bar import Bar
from torchtrip.oracles.types.layers import first_wrong
from torchtrip.oracles.types.paths import expand
from torchtrip.oracles.types.result import ARTIFACT_MISFIT, Result
from torchtrip.oracles.types.verdicts import Verdict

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
) -> list[Result]:
    """Compare eager with each path on this call, and on calls with new values. There is one result a path.

    `dynamic_dims` maps an input's name or position to the dimensions whose size may change. The copies of
    the model are in eval mode unless `training` is set, and grad is on if it is on for the caller.

    `artifact` names saved files to compare with, in place of the default paths. `atol`, `rtol`, `metric` and
    `compare` set your own bar for the outputs. With `vary=False`, only this call is made.

    This runs in the caller's process, on deep copies of the model and the inputs. It has no crash
    isolation: a segfault or a hang in torch takes the caller with it. `torchtrip check` has that.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if not (compare is None or callable(compare)):
        raise TypeError(f"compare must be a function, not {type(compare).__name__}")
    files, bar = _files(artifact), Bar.of(atol, rtol, metric)
    chosen = _expand(paths, files)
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
            case = Case(
                model=models,
                calls=lambda: copies_of([example]),
                training=training,
                no_grad=not torch.is_grad_enabled(),
                dynamic_dims=dims,
                dim_expressions=expressions,
                bar=bar,
                compare=compare,
                stop_sharing=models.stop_sharing,
            )
            judge = Judge(case, variations=[variation.USUAL] * bool(vary), measures_all=True)
            _ = judge.reference
        except CaseError as error:
            raise ValueError(str(error)) from None
        results = [_looked_into(judge, judge.blame(path), is_file=False) for path in chosen]
        results += [_looked_into(judge, judge.run_artifact(file), is_file=True) for file in files]
    if misfit := next((result for result in results if result.rule == ARTIFACT_MISFIT), None):
        raise ValueError(misfit.detail)
    return results


def _looked_into(judge: Judge, result: Result, is_file: bool) -> Result:
    if not result.is_wrong_output:
        return result
    try:
        return with_layers(judge, result, is_file)
    except Exception as error:
        # The finding stands, whatever becomes of the search for its place.
        note = f"no layer is named: the search raised {type(error).__name__}: {error}"[:300]
        return dataclasses.replace(result, notes=(*result.notes, note))


def assert_roundtrip(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    paths: str | Iterable[str] = _DEFAULT,
    dynamic_dims: Mapping[str | int, Sequence[Any] | Mapping[int, Any]] | None = None,
    training: bool = False,
    strict: bool = False,
    artifact: File | Iterable[File] = (),
    atol: Tolerance | None = None,
    rtol: Tolerance | None = None,
    metric: str | Iterable[str] = (),
    compare: Callable[[Any, Any], Any] | None = None,
    vary: bool = True,
) -> None:
    """Run `check`, and raise AssertionError on a finding, on a missing path that was asked for by name,
    and when no path could be compared. With `strict`, raise on any verdict but `pass`.

    Like `check`, this runs in the caller's process on deep copies, and has no crash isolation.
    """
    __tracebackhide__ = True
    files = _files(artifact)
    by_name = _expand(paths, files)
    results = check(
        model,
        args,
        kwargs,
        paths=by_name,
        dynamic_dims=dynamic_dims,
        training=training,
        artifact=files,
        atol=atol,
        rtol=rtol,
        metric=metric,
        compare=compare,
        vary=vary,
    )

    def fails(result: Result) -> bool:
        if result.verdict is Verdict.UNAVAILABLE:
            return strict or by_name.get(result.path, True)
        if result.verdict is Verdict.INVALID:
            return strict or result.path in files
        return result.verdict is not Verdict.PASS if strict else result.verdict is Verdict.FINDING

    failed = list(filter(fails, results)) if any(result.compared for result in results) else results
    if failed:
        lines = [f"{type(model).__name__} does not pass on {len(failed)} of {len(results)} paths:"]
        for result in failed:
            cause = f" ({result.kind}, from {result.blamed})" if result.kind else ""
            lines.append(f"  {result.path}: {result.verdict}{cause}: {result.detail}")
            if layer := first_wrong(result.layers):
                lines.append(f"    first wrong layer: {words.layer(layer)}")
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
