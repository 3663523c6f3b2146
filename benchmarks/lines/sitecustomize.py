"""Notes the lines of torch/_inductor that any process runs, for tools that do not measure that themselves.

It uses the product's probes, and like the product it leaves out what runs only on import.
"""

from __future__ import annotations

import os
import runpy
import sys
import threading
import time
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_FOLDER = Path(os.environ["INDUCTOR_LINES"])
# Loaded by its file, since an older torchtrip may be the one under test.
_probes = runpy.run_path(str(Path(__file__).parents[2] / "oracles/compat/probes.py"))
_written: set[tuple[str, int]] = set()
_importing: list[str] = []
_exec_module, _exit = SourceFileLoader.exec_module, os._exit


def _write() -> None:
    lines = {(file, line) for file, seen in list(_probes["seen"].items()) for line in seen.copy()}
    if not _importing and (new := lines - _written):
        _written.update(new)
        with open(_FOLDER / f"{os.getpid()}.lines", "a") as log:
            log.writelines(f"{time.time():.0f} {line} {file}\n" for file, line in new)


def _swapped(code: CodeType, table: dict[CodeType, CodeType]) -> CodeType:
    inner = ((table.get(c) or _swapped(c, table)) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=tuple(inner))


def _exec_with_probes(loader: Any, module: ModuleType) -> None:
    if "/torch/_inductor/" not in loader.path:
        return _exec_module(loader, module)
    _write()
    _importing.append(loader.path)
    try:
        table = _probes["_instrumented"](loader.path, _FOLDER / "probes")
        exec(_swapped(_probes["module_code"](loader.path), table), module.__dict__)
    finally:
        _probes["clear"]()
        _importing.pop()


def _keep_writing() -> None:
    def loop() -> None:
        while True:
            time.sleep(5)
            _write()

    threading.Thread(target=loop, daemon=True).start()


def _write_and_exit(status: int) -> None:
    _write()
    _exit(status)


sys.path.append(str(_FOLDER / "packages"))
SourceFileLoader.exec_module, os._exit = _exec_with_probes, _write_and_exit  # type: ignore[assignment]
os.register_at_fork(after_in_child=_keep_writing)
_keep_writing()
