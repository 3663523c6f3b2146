"""Lets several cases be under way in one process, so that they can wait for one run of a compiler.

Each has a thread, and only one thread runs at a time. What torch keeps for the whole process is put aside
with a case that pauses, so each finds its own settings, random numbers and compiled graphs again.
"""

from __future__ import annotations

import contextvars
import functools
import importlib
import random
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import torch

from torchtrip.oracles.compat import dynamo

T = TypeVar("T")
# A function that reads a part of the process's state, and one that writes it.
_Part = tuple[Callable[[], Any], Callable[[Any], object]]

_module = importlib.import_module
_running = threading.local()


class Turns(Generic[T]):
    """One piece of work, which runs only within `take`."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.result: Future[T] = Future()
        self._may_run, self._has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        # Newer torch keeps its settings in context variables.
        threading.Thread(target=contextvars.copy_context().run, args=(self._run, work), daemon=True).start()

    def take(self) -> bool:
        """Runs the work until it pauses or ends, and says whether it has ended."""
        restore = _save()
        self._may_run.release()
        self._has_stopped.acquire()
        restore()
        return self.result.done()

    def _run(self, work: Callable[[], T]) -> None:
        self._may_run.acquire()
        _running.turns = self
        try:
            for owner, name, empty in _compiled():
                setattr(owner, name, empty())
            result = work()
            torch.compiler.reset()
            self.result.set_result(result)
        except BaseException as error:
            self.result.set_exception(error)
        self._has_stopped.release()

    def _pause(self) -> None:
        restore = _save()
        self._has_stopped.release()
        self._may_run.acquire()
        restore()


def are_possible() -> bool:
    try:
        return bool(_parts())
    except (ImportError, AttributeError):
        return False


def are_taken() -> bool:
    """Whether this thread is one that may pause."""
    return hasattr(_running, "turns")


def pause() -> None:
    """Lets the others run first. Not while Dynamo compiles, since they would wait for its lock."""
    if are_taken() and _module("torch._guards").CompileContext.try_get() is None:
        _running.turns._pause()


def _save() -> Callable[[], None]:
    saved = [(write, read()) for read, write in _parts()]

    def restore() -> None:
        for write, value in saved:
            write(value)

    return restore


@functools.cache
def _compiled() -> list[tuple[Any, str, Callable[[], Any]]]:
    """Where Dynamo notes what it has compiled, each with its empty form. A reset reaches only that."""
    frames = _module("torch._dynamo.convert_frame")
    tables = (
        _module("torch._dynamo.utils").orig_code_map,
        _module("torch._dynamo.code_context").code_context.code_context,
        _module("torch._dynamo.resume_execution").ContinueExecutionCache.cache,
    )
    return [
        (frames, "input_codes", frames.Tracker),
        (frames, "output_codes", frames.Tracker),
        (_module("torch._dynamo.pgo"), "_CODE_STATE", type(None)),
        *((table, name, dict) for table in tables for name in ("values", "refs")),
    ]


@functools.cache
def _parts() -> list[_Part]:
    modules = list(sys.modules.values())
    configs = (m for m in modules if issubclass(type(m), _module("torch.utils._config_module").ConfigModule))
    modes, attention = _module("torch.utils._python_dispatch"), torch.backends.cuda
    attributes = [
        *((owner, name) for owner, name, _ in _compiled()),
        *((entry, "user_override") for config in configs for entry in config._config.values()),
        *((modes, name) for name in vars(modes) if name.startswith("_is_in_")),
        (_module("torch.autograd.forward_ad"), "_current_level"),
    ]
    parts: list[_Part] = [
        *((functools.partial(getattr, *each), functools.partial(setattr, *each)) for each in attributes),
        (torch.default_generator.get_state, torch.default_generator.set_state),
        (random.getstate, random.setstate),
        (torch.get_default_dtype, torch.set_default_dtype),
        (torch.get_num_threads, torch.set_num_threads),
        (attention.flash_sdp_enabled, attention.enable_flash_sdp),
        (attention.math_sdp_enabled, attention.enable_math_sdp),
        (_read_counters, _write_counters),
    ]
    # A torch that lacks one of them raises here.
    for read, _ in parts:
        read()
    return parts


def _read_counters() -> dict[str, Any]:
    return {name: counter.copy() for name, counter in dynamo.counters().items()}


def _write_counters(counters: dict[str, Any]) -> None:
    dynamo.counters().clear()
    dynamo.counters().update(counters)
