"""Builds many C++ kernels as one file: the compiler takes most of a second to start, and little for each."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from unittest import mock

from torchtrip.oracles.compat import turns

_HEAD = re.compile(r'\s*(#include [^\n]+)\s*extern "C"\s+void\s+kernel\(')
_LIBRARIES = re.compile(r" -ltorch -ltorch_cpu( -ltorch_python)?(?= )")
_SCALARS = {"int64_t": ctypes.c_int64, "float": ctypes.c_float, "double": ctypes.c_double}
# Where the compiler blames a kernel, or a template that the kernel uses.
_BLAMED = re.compile(r"^kernel(\d+):[\d:]+ +(?:error|required from|note: in instantiation)", re.MULTILINE)


class _Kernel(NamedTuple):
    argtypes: tuple[str, ...]
    source: str
    # The compiler's command line, which a case's settings can change.
    command: str


# Given the types of its arguments and its source, it builds a function as torch does.
_Compile = Callable[[list[str], str], Callable[..., None]]
_built: dict[_Kernel, Callable[[int], None]] = {}
# By command, the kernels of the cases that have paused.
_waiting: dict[str, list[_Kernel]] = defaultdict(list)


def _scalar(argtype: str) -> str:
    return argtype.removeprefix("const ")


def _linking_lightly() -> Any:
    """The linker takes half a second to read libtorch_cpu. The loader finds it anyway, through libtorch."""
    builder = importlib.import_module("torch._inductor.cpp_builder")
    run: Any = getattr(builder, "run_compile_cmd", None)

    def lightly(command: str, *args: Any, **kwargs: Any) -> Any:
        return run(_LIBRARIES.sub(" -Wl,--no-as-needed -ltorch", command), *args, **kwargs)

    return mock.patch.object(builder, "run_compile_cmd", lightly, create=True)


def _command() -> str:
    builder = importlib.import_module("torch._inductor.cpp_builder")
    isa = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    return str(builder.CppBuilder("o", "i", builder.CppTorchOptions(vec_isa=isa)).get_command_line())


def _unbuilt(kernels: Iterable[_Kernel]) -> list[_Kernel]:
    return [kernel for kernel in dict.fromkeys(kernels) if kernel not in _built]


def _source(kernels: Sequence[_Kernel]) -> str:
    bodies, branches = [], []
    for which, kernel in enumerate(kernels):
        head = rf'\1\n#line 1 "kernel{which}"\n__attribute__((noinline)) static void kernel{which}('
        bodies.append(_HEAD.sub(head, kernel.source, 1))
        arguments = ", ".join(f"*({argtype}*)args[{at}]" for at, argtype in enumerate(kernel.argtypes))
        branches.append(f"    if (which == {which}) kernel{which}({arguments});")
    entry = 'extern "C" void kernel(int64_t which, uintptr_t addresses) {\n    auto args = (void**)addresses;'
    return "\n".join((*bodies, entry, *branches, "}"))


def _build(kernels: Sequence[_Kernel], compile_file: _Compile) -> None:
    if kernels:
        with _linking_lightly():
            entry = compile_file(["int64_t", "uintptr_t"], _source(kernels))
        _built.update((kernel, functools.partial(entry, which)) for which, kernel in enumerate(kernels))


def _build_waiting(command: str, compile_file: _Compile) -> None:
    """A kernel that does not compile is left out. Its own case then meets the error."""
    while kernels := _unbuilt(_waiting.pop(command, ())):
        try:
            _build(kernels, compile_file)
        except importlib.import_module("torch._inductor.exc").CppCompileError as error:
            if blamed := set(map(int, _BLAMED.findall(str(error)))):
                _waiting[command] = [kernel for which, kernel in enumerate(kernels) if which not in blamed]


class _Graph:
    def __init__(self, compile_file: _Compile) -> None:
        self._compile_file, self._command = compile_file, _command()
        self._kernels: list[_Kernel] = []

    def add(self, argtypes: list[str], source: str) -> Callable[..., None]:
        self._kernels.append(kernel := _Kernel(tuple(argtypes), source, self._command))
        return functools.partial(self._call, kernel)

    def finish(self) -> None:
        """A case that may pause has its kernels built when it first calls one, and any other now."""
        self._kernels = _unbuilt(self._kernels)
        if not turns.are_taken():
            self._build()
        else:
            _waiting[self._command] += self._kernels

    def _build(self) -> None:
        _build(_unbuilt(self._kernels), self._compile_file)
        self._kernels = []

    def _call(self, kernel: _Kernel, *args: Any) -> None:
        if _unbuilt(self._kernels):
            turns.pause()
        if _unbuilt(self._kernels):
            _build_waiting(self._command, self._compile_file)
        self._build()
        values: list[Any] = [
            ctypes.c_void_p(arg.data_ptr()) if "*" in argtype else _SCALARS[_scalar(argtype)](arg)
            for argtype, arg in zip(kernel.argtypes, args, strict=True)
        ]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        _built[kernel](ctypes.addressof(addresses))


@functools.cache
def build_kernels_together() -> None:
    try:
        compiler = importlib.import_module("torch._inductor.async_compile").AsyncCompile
        importlib.import_module("torch._inductor.cpu_vec_isa")
    except ImportError:
        return
    alone, wait = compiler.cpp_pybinding, compiler.wait
    graphs: dict[Any, _Graph] = {}

    def cpp_pybinding(self: Any, argtypes: list[str], source: str) -> Any:
        # Templates for products of matrices bring helpers of their own, whose names would clash.
        if not (_HEAD.match(source) and all("*" in kind or _scalar(kind) in _SCALARS for kind in argtypes)):
            return alone(self, argtypes, source)
        if self not in graphs:
            graphs[self] = _Graph(functools.partial(alone, self))
        return graphs[self].add(argtypes, source)

    def finish(self: Any, scope: dict[str, Any]) -> None:
        """A graph's module waits once it has named all its kernels. Errors come here, as they do in torch."""
        if graph := graphs.pop(self, None):
            graph.finish()
        wait(self, scope)

    compiler.cpp_pybinding, compiler.wait = cpp_pybinding, finish
