"""Builds all the C++ kernels of an Inductor graph as one file: the compiler takes a second just to start."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from collections.abc import Callable
from typing import Any
from unittest import mock

_HEAD = re.compile(r'\s*(#include [^\n]+)\s*extern "C"\s+void\s+kernel\(')
_LIBRARIES = re.compile(r" -ltorch -ltorch_cpu( -ltorch_python)?(?= )")
_SCALARS = {"int64_t": ctypes.c_int64, "float": ctypes.c_float, "double": ctypes.c_double}


def _scalar(argtype: str) -> str:
    return argtype.removeprefix("const ")


def _linking_lightly() -> Any:
    """The linker takes half a second to read libtorch_cpu. The loader finds it anyway, through libtorch."""
    builder = importlib.import_module("torch._inductor.cpp_builder")
    run: Any = getattr(builder, "run_compile_cmd", None)

    def lightly(command: str, *args: Any, **kwargs: Any) -> Any:
        return run(_LIBRARIES.sub(" -Wl,--no-as-needed -ltorch", command), *args, **kwargs)

    return mock.patch.object(builder, "run_compile_cmd", lightly, create=True)


class _File:
    def __init__(self) -> None:
        self._kernels: list[tuple[list[str], str]] = []
        self._entry: Callable[..., None]

    def add(self, argtypes: list[str], source: str) -> Callable[..., None]:
        self._kernels.append((argtypes, source))
        return functools.partial(self._call, len(self._kernels) - 1)

    def build(self, compile_kernel: Callable[[list[str], str], Any]) -> None:
        self._entry = compile_kernel(["int64_t", "uintptr_t"], self._source())

    def _call(self, which: int, *args: Any) -> None:
        values: list[Any] = [
            ctypes.c_void_p(arg.data_ptr()) if "*" in argtype else _SCALARS[_scalar(argtype)](arg)
            for argtype, arg in zip(self._kernels[which][0], args, strict=True)
        ]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self._entry(which, ctypes.addressof(addresses))

    def _source(self) -> str:
        bodies, branches = [], []
        for which, (argtypes, source) in enumerate(self._kernels):
            bodies.append(_HEAD.sub(rf"\1\n__attribute__((noinline)) static void kernel{which}(", source, 1))
            arguments = ", ".join(f"*({argtype}*)args[{at}]" for at, argtype in enumerate(argtypes))
            branches.append(f"    if (which == {which}) kernel{which}({arguments});")
        entry = (
            'extern "C" void kernel(int64_t which, uintptr_t addresses) {\n    auto args = (void**)addresses;'
        )
        return "\n".join((*bodies, entry, *branches, "}"))


@functools.cache
def build_kernels_together() -> None:
    try:
        compiler = importlib.import_module("torch._inductor.async_compile").AsyncCompile
    except ImportError:
        return
    alone, wait = compiler.cpp_pybinding, compiler.wait
    files: dict[Any, _File] = {}

    def cpp_pybinding(self: Any, argtypes: list[str], source: str) -> Any:
        # Templates for products of matrices bring helpers of their own, whose names would clash.
        if not (_HEAD.match(source) and all("*" in kind or _scalar(kind) in _SCALARS for kind in argtypes)):
            return alone(self, argtypes, source)
        return files.setdefault(self, _File()).add(argtypes, source)

    def finish(self: Any, scope: dict[str, Any]) -> None:
        """A graph's module waits once it has named all its kernels. Errors come here, as they do in torch."""
        if file := files.pop(self, None):
            with _linking_lightly():
                file.build(functools.partial(alone, self))
        wait(self, scope)

    compiler.cpp_pybinding, compiler.wait = cpp_pybinding, finish
