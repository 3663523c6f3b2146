"""`compile:codegen=triton`: Inductor's Triton kernels, scheduled as for a GPU, in Triton's interpreter."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import re
import runpy
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from torchtrip.oracles.compat import dynamo, probes
from torchtrip.oracles.stages.compile import inductor, triton_speed
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.stage import Rule

GAP = Rule(
    "triton-interpreter-gap", "Triton compiles this kernel for a GPU, but its interpreter cannot run it"
)
NO_KERNEL = Rule("no-triton-kernel", "Inductor wrote no Triton kernel, so none was tested")

# The functions of triton_patches.py. Nothing runs without the first.
PATCHES = (
    "interpret",
    "type_scalars",
    "apply_logic_to_elements",
    "add_libdevice",
    "round_narrow_floats",
    "schedule_as_for_gpu",
    "vary_blocks",
    "combine_as_trees",
    "check_accesses",
)
# How the errors of `check_accesses` start.
_BAD_ACCESS = "a Triton kernel "
_CHOOSING = """\
{function}

if torch.cuda.is_available():
    print("The Triton kernels run on the GPU.")
    torch.set_default_device("cuda")
else:
    print("There is no GPU, so the Triton kernels run in Triton's interpreter.")
    use_interpreter()"""

_module = importlib.import_module
# In the conversion that is under way.
launched: set[Any] = set()


def _patches() -> Any:
    """It imports Triton, which only this path needs."""
    return _module(f"{__package__}.triton_patches")


@functools.cache
def _real_libdevice() -> dict[str, Any]:
    """As it is before the first patch. Triton's compiler refuses the stand-ins."""
    return dict(vars(_patches().tl.extra.libdevice))


@contextlib.contextmanager
def interpreting(names: Sequence[str] = PATCHES) -> Iterator[None]:
    """Other paths share the process, so every patch is undone."""
    patches = _patches()
    _real_libdevice()
    with contextlib.ExitStack() as stack:

        def patch(owner: Any, name: str, value: Any) -> None:
            stack.enter_context(mock.patch.object(owner, name, value))

        stack.enter_context(mock.patch.dict(os.environ))
        for name in names:
            getattr(patches, name)(patch)
        triton_speed.apply(patch)
        autotuner = patches.triton_heuristics.CachingAutotuner
        patch(autotuner, "run", functools.partialmethod(_launch, autotuner.run))
        rewriter = _module("triton.runtime.interpreter").FunctionRewriter
        rewrite = rewriter.rewrite_ast
        patch(rewriter, "rewrite_ast", lambda self: probes.add_to(rewrite(self)))
        launched.clear()
        yield


def needs_a_gpu(error: Exception) -> bool:
    cause = error_text.describe(error)
    return cause.frame == "torch._dynamo.device_interface:__new__" and "NotImplementedError" in cause.line


def _launch(kernel: Any, run: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """An error is Inductor's only if the kernel made a bad access, or Triton's compiler rejects it too."""
    launched.add(kernel)
    if triton_speed.is_over_budget():
        raise GAP.refusal("the case would take the interpreter too long")
    try:
        with _restoring_language(), triton_speed.timing():
            run(kernel, *args, **kwargs)
    except Exception as error:
        cause = error_text.describe(error)
        if cause.headline.startswith(_BAD_ACCESS) or _is_rejected(kernel):
            raise
        raise GAP.refusal(cause.line[:200]) from None


@contextlib.contextmanager
def _restoring_language() -> Iterator[None]:
    """Older interpreters leave triton.language patched, after which nothing compiles for a GPU."""
    tl = _patches().tl
    owners = (tl, tl.core, tl.math, tl.tensor, tl.dtype, tl.core.tensor_descriptor_base)
    saved = [dict(vars(owner)) for owner in owners]
    try:
        yield
    finally:
        for owner, before in zip(owners, saved, strict=True):
            for name, value in list(vars(owner).items()):
                if name not in before:
                    delattr(owner, name)
                elif value is not before[name]:
                    setattr(owner, name, before[name])


def _is_rejected(kernel: Any) -> bool:
    """Whether Triton refuses to compile the kernel for an H100. This needs no GPU."""
    compiler, meta, function = _module("triton.compiler"), kernel.triton_meta, kernel.fn.fn
    try:
        with (
            mock.patch.dict(os.environ, TRITON_INTERPRET="0"),
            mock.patch.dict(vars(_patches().tl.extra.libdevice), _real_libdevice()),
        ):
            real = runpy.run_path(function.__code__.co_filename)[function.__name__].fn
            constants = {**meta["constants"], **kernel.configs[0].kwargs}
            constants = {name: value for name, value in constants.items() if name in real.arg_names}
            target = _module("triton.backends.compiler").GPUTarget("cuda", 90, 32)
            compiler.compile(compiler.ASTSource(real, meta["signature"], constants), target=target)
    except compiler.CompilationError:
        return True
    return False


@functools.cache
def why_unavailable() -> str | None:
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed. Install torchtrip[triton], or use --python."
    step = "importing Triton's interpreter"
    try:
        for count, name in enumerate(PATCHES, 1):
            step = f"the patch {name}"
            with interpreting(PATCHES[:count]):
                pass
        step = "a trial of the patches"
        with torch.no_grad(), inductor.in_this_process(), interpreting():
            _try_patches()
    except Exception as error:
        versions = f"torch {torch.__version__} and its Triton"
        return f"{step} fails with {versions} ({error_text.describe(error).line}). Use --python with another."
    return None


def _try_patches() -> None:
    """libdevice, rounding, a combining function and two block sizes, each with an exact answer."""

    def compute(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return x.trunc(), x.bfloat16(), x.amin(1)

    x = (torch.arange(64, dtype=torch.float32) / 3).reshape(4, 16)
    dynamo.forget_cached_graphs()
    compiled = torch.compile(compute, fullgraph=True)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), compute(x), rtol=0, atol=0)
    torch.compiler.reset()
    if not launched:
        raise RuntimeError("Inductor launched no Triton kernel")


def preamble(mismatch: Mismatch, is_same: Callable[..., bool]) -> str:
    """For a reproducer: the GPU if there is one, and else the patches without which the failure changes."""
    needed = list(PATCHES)
    # Unchecked, a bad access could take this process down.
    is_bad_access = mismatch.error and mismatch.error.headline.startswith(_BAD_ACCESS)
    for name in PATCHES[1 : -1 if is_bad_access else None]:
        others = [other for other in needed if other != name]
        if is_same(option_settings=lambda options, names=others: interpreting(names)):
            needed = others
    return _CHOOSING.format(function=_source(needed))


def _source(names: Sequence[str]) -> str:
    """One function, so that its imports hide no name of the case."""
    # Without the annotations of variables. Those of functions go below.
    statements = ast.parse(re.sub(r"(?m)^( +\w+): [^=\n]+ = ", r"\1 = ", inspect.getsource(_patches()))).body
    functions = [node for node in statements if isinstance(node, ast.FunctionDef) and node.name in names]
    for node in (node for function in functions for node in ast.walk(function)):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    body = "\n\n".join(f"{ast.unparse(function)}\n{function.name}(setattr)" for function in functions)
    words, imports = set(re.findall(r"(?<![\w.])\w+", body)), []
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [each for each in node.names if (each.asname or each.name).split(".")[0] in words]
            if node.names:
                imports.append(ast.unparse(node))
    return "def use_interpreter():\n" + textwrap.indent("\n".join((*imports, "", body)), "    ")
