"""`check` and `assert_roundtrip`, for a model in hand."""

from __future__ import annotations

import contextlib
import copy
import random
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, CaseError, as_arguments, in_mode
from torchtrip.oracles.eager.trees import move_input
from torchtrip.oracles.run import variation
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.stages.registry import all_stages, ignored_plugins, why_unavailable
from torchtrip.oracles.types.paths import expand
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Verdict


def check(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    paths: str | Iterable[str] = "default",
    dynamic_dims: Mapping[str | int, Sequence[int]] | None = None,
    training: bool = False,
) -> list[Result]:
    """Compare eager with each path on this call, and on calls with new values. There is one result a path.

    `dynamic_dims` maps an input's name or position to the dimensions whose size may change. The copies of
    the model are in eval mode unless `training` is set, and grad is on if it is on for the caller.

    This runs in the caller's process, on deep copies of the model and the inputs. It has no crash
    isolation: a segfault or a hang in torch takes the caller with it. `torchtrip check` has that.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    chosen = _expand(paths)
    for reason in ignored_plugins():
        warnings.warn(f"torchtrip: {reason}", stacklevel=2)
    for path in chosen:
        # Probing starts devices, which must come before eager's first backward.
        why_unavailable(path)
    try:
        example = as_arguments(args), dict(kwargs or {})
    except CaseError as error:
        raise TypeError(str(error)) from None
    case = Case(
        model=lambda: in_mode(copy.deepcopy(model), training),
        calls=lambda: [Call(*_copy(example))],
        training=training,
        no_grad=not torch.is_grad_enabled(),
        dynamic_dims=dynamic_dims or {},
    )
    with _keeping_random_state():
        try:
            judge = Judge(variation.extend(case, [variation.USUAL]))
        except CaseError as error:
            raise ValueError(str(error)) from None
        return [judge.blame(path) for path in chosen]


def assert_roundtrip(
    model: torch.nn.Module,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    paths: str | Iterable[str] = "default",
    dynamic_dims: Mapping[str | int, Sequence[int]] | None = None,
    training: bool = False,
    strict: bool = False,
) -> None:
    """Run `check`, and raise AssertionError on a finding, on a missing path that was asked for by name,
    and when no path could be compared. With `strict`, raise on any verdict but `pass`.

    Like `check`, this runs in the caller's process on deep copies, and has no crash isolation.
    """
    __tracebackhide__ = True
    by_name = _expand(paths)
    results = check(model, args, kwargs, paths=by_name, dynamic_dims=dynamic_dims, training=training)

    def fails(result: Result) -> bool:
        if result.verdict is Verdict.UNAVAILABLE:
            return strict or by_name[result.path]
        return result.verdict is not Verdict.PASS if strict else result.verdict is Verdict.FINDING

    failed = list(filter(fails, results)) if any(result.compared for result in results) else results
    if failed:
        lines = [f"{type(model).__name__} does not pass on {len(failed)} of {len(results)} paths:"]
        for result in failed:
            cause = f" ({result.kind}, from {result.blamed})" if result.kind else ""
            lines.append(f"  {result.path}: {result.verdict}{cause}: {result.detail}")
        raise AssertionError("\n".join(lines))


def _expand(paths: str | Iterable[str]) -> dict[str, bool]:
    asked = paths.split(",") if isinstance(paths, str) else paths
    chosen = expand((name.strip() for name in asked), all_stages())
    if not chosen:
        raise ValueError("paths is empty, so nothing would be compared")
    return chosen


def _copy(value: Any) -> Any:
    # deepcopy refuses a tensor that autograd has computed, such as another model's output.
    computed = {id(t): move_input(t, torch.clone) for t in trees.tensors(value) if not t.is_leaf}
    for group in trees.sharing_memory(value):
        computed.update(trees.views_of(trees.memory_of(group[0]).clone(), group))
    return copy.deepcopy(value, computed)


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
