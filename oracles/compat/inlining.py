"""What coverage must know of Dynamo, which reads some of torch's Python in place of running it."""

from __future__ import annotations

import importlib
import types
from collections.abc import Callable
from typing import Any

# Dynamo would inline these, but only for a model that calls them itself. Compilers run them all the time.
_ONLY_RUN = ("torch/_decomp/", "torch/_refs/", "torch/_prims", "torch/export/unflatten.py")
# Dynamo knows its functions by their code objects.
_ENTRY = "torch/_dynamo/eval_frame.py"
_DISASSEMBLING = ("bytecode_transformation", "symbolic_convert")


def may_inline(file: str, name: str) -> bool:
    """`name` is the file's from the top package on."""
    if not name.startswith("torch/") or name.startswith(_ONLY_RUN):
        return False
    rules = importlib.import_module("torch._dynamo.trace_rules")
    return name == _ENTRY or not rules.check_file(file, is_inlined_call=True).skipped


def watch_lines(note: Callable[[str, int], None]) -> None:
    """From now on `note` is given the file and line of each instruction that Dynamo interprets."""
    translator = importlib.import_module("torch._dynamo.symbolic_convert").InstructionTranslatorBase
    step = translator.step

    def watched(self: Any) -> Any:
        try:
            return step(self)
        finally:
            note(self.f_code.co_filename, self.lineno)

    translator.step = watched


def read_as(original: Callable[[types.CodeType], types.CodeType]) -> None:
    """From now on Dynamo disassembles this in place of any code, such as that of its own templates."""
    owners = [importlib.import_module(f"torch._dynamo.{name}") for name in _DISASSEMBLING]
    disassemble = owners[0].cleaned_instructions
    for owner in owners:
        vars(owner)["cleaned_instructions"] = lambda code, *args, **kwargs: disassemble(
            original(code), *args, **kwargs
        )


def never_compile(code: types.CodeType) -> None:
    importlib.import_module("torch._dynamo.eval_frame").skip_code(code)
