"""A worker's loop: call a function, or fork another worker.

Workers form a tree. The root imports torch, its children import what one family of paths needs, and
their children run cases. Only those leaves ever start a thread: a child hangs in `jit.fork`, XLA or
OpenMP if its parent has used them.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import getpass
import importlib
import os
import pathlib
import resource
import shutil
import signal
import socket
import sys
import tempfile
import traceback
import typing

from torchtrip.oracles.stages import backends
from torchtrip.oracles.types import records
from torchtrip.oracles.types.mismatch import Step
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.worker import overlay
from torchtrip.oracles.worker.channel import Channel, Message
from torchtrip.oracles.worker.steps import Steps

_PR_SET_PDEATHSIG = 1
# Arguments come as JSON, and are given the types that their function declares.
_annotations = functools.cache(typing.get_type_hints)

_channel: Channel | None = None
_steps: Steps | None = None
_scratch = _headers = ""
_retires = False


def announce(step: Step | Result | str | None) -> None:
    """Say what is about to run, so that a crash or a hang can be pinned to it."""
    if _steps:
        _die_if_the_gpu_is_lost()
        _steps.announce(step)


def _die_if_the_gpu_is_lost() -> None:
    """After a failed assertion or a bad access in a kernel, every use of CUDA raises. That is a crash."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            print(error, file=sys.stderr, flush=True)
            os.abort()


def retire() -> None:
    """Have the controller replace this worker once it has answered."""
    global _retires
    _retires = True


def work_in(folder: str | None) -> None:
    """A user's file expects the user's folder. Everything else stays in the scratch folder."""
    os.chdir(folder or _scratch)


def cache_folder(name: str) -> pathlib.Path | None:
    """It lasts between commands. None if there is none that can be written."""
    return pathlib.Path(_headers).with_name(name) if _headers else None


def serve_root(descriptor: int, scratch: str, headers: str, *lent: str) -> None:
    """The root leads a process group, and takes it down when the controller goes, however that goes."""
    global _headers
    _headers = headers
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # All workers share Inductor's probe of the CPU, and the kernels of a reduction.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", os.path.join(scratch, "inductor"))
    try:
        os.mkdir(scratch, 0o700)
        # A case, a script or a plug-in may import any backend's package, on any path.
        backends.set_up(None)
        overlay.install()
        _borrow(lent, os.path.join(scratch, "lent"))
        _serve(descriptor, scratch)
    except Exception:
        traceback.print_exc()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        # Twice, since a dying worker may still have been writing.
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _borrow(packages: tuple[str, ...], folder: str) -> None:
    """Last on the path, so that the build's own come first."""
    os.mkdir(folder)
    for package in packages:
        os.symlink(package, os.path.join(folder, os.path.basename(package)))
    sys.path.append(folder)


def _serve(descriptor: int, scratch: str) -> None:
    global _channel, _scratch
    os.set_inheritable(descriptor, False)
    _channel, _scratch = Channel(socket.socket(fileno=descriptor)), scratch
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    _link_headers()
    work_in(None)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            _channel.send(_answer(_channel.receive()))


def _link_headers() -> None:
    """Inductor keeps them under TMPDIR, and names each by a hash of all that it includes."""
    with contextlib.suppress(OSError, KeyError):
        os.mkdir(own := os.path.join(_scratch, f"torchinductor_{getpass.getuser()}"))
        os.symlink(_headers, os.path.join(own, "precompiled_headers"))


def _answer(request: Message) -> Message:
    module, _, name = request["function"].partition(":")
    # A compiler's time is the request's own. That of a worker which is reaped has been counted already.
    counted = [resource.RUSAGE_SELF]
    if name != reap.__name__:
        counted.append(resource.RUSAGE_CHILDREN)
    start = _cpu_seconds(counted)
    try:
        function = getattr(importlib.import_module(module), name)
        kinds = _annotations(function)
        reply = {"value": function(**{n: records.load(kinds[n], v) for n, v in request["arguments"].items()})}
    except BaseException as error:
        reply = {"error": type(error).__name__, "text": str(error), "traceback": traceback.format_exc()}
    _die_if_the_gpu_is_lost()
    return {**reply, "cpu": _cpu_seconds(counted) - start, "retires": _retires}


def _cpu_seconds(counted: list[int]) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, counted))


def fork() -> int:
    """Start a worker with the socket, the standard error and the steps that came with this request."""
    global _steps
    assert _channel
    connection, errors, steps = descriptors = _channel.descriptors[-3:]
    _channel.descriptors.clear()
    # Otherwise the child's first collection would copy every page that it shares with us.
    gc.freeze()
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        _channel.close()
        os.dup2(errors, 2)
        _steps = Steps(steps)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.mkdir(scratch := os.path.join(_scratch, str(os.getpid())), 0o700)
        _serve(connection, scratch)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def reap(pid: int) -> int:
    """The exit code of a child that has ended or been killed, negative for a signal."""
    _, status = os.waitpid(pid, 0)
    shutil.rmtree(os.path.join(_scratch, str(pid)), ignore_errors=True)
    return os.waitstatus_to_exitcode(status)
