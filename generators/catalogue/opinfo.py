"""Reads torch's OpInfo database into templates, and writes them as JSON.

Run it in a process of its own: importing the database takes seconds, reseeds torch and freezes its flags.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import re
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_SAMPLES_READ = 120
_FORMS_KEPT = 12
_MAX_ELEMENTS = 400
_MAX_LITERAL = 12

_LEFT_OUT = re.compile(
    # Uninitialized memory, or memory outside the operand.
    r".*empty.*|resize.*|as_strided.*|unsafe_.*|.*_lowrank|.*sparse.*|jiterator.*"
    # Casts that may be out of range, and writes or searches that need distinct or sorted indices.
    r"|to|byte|char|short|int|long|chalf|scatter|put|index_put|index_copy|.*max_unpool.*|searchsorted|bucketize"
    r"|.*fractional_max_pool.*|bitwise_(left|right)_shift"
    # Hidden writes to running statistics, and templates that the catalogue has in a better form.
    r"|.*batch_norm|.*instance_norm|.*one_hot|.*multi_head_attention_forward|.*\.embedding"
    # Pivots are not checked, and a failed factorization leaves its result unspecified.
    r"|.*lu_solve|.*ldl_.*|lu_unpack|.*cholesky(_ex)?|.*lstsq"
    # Private, or plain Python that tests nothing of its own.
    r"|_.*|torch\..*|masked\..*|.*_backward"
)
# These loop, allocate or index by the values of their operands, so they get only tensors like the sample's.
_EXACT = re.compile(
    r".*polynomial.*|.*zeta|igammac?|bincount|hist.*|repeat_interleave|.*matrix_exp|.*ctc_loss|.*embedding_bag"
    r"|.*multi(label)?_margin_loss|unravel_index|lcm|gcd|.*grid_sample.*|combinations|.*quantile|i?stft"
    r"|linalg\.(eig.*|svd.*|pinv|cond|matrix_rank|matrix_norm|norm|tensor.*)|svd|pinverse|norm"
)
# The answer is unique only up to a sign, an order or a tie, or is too ill-conditioned to compare.
_SAME_KERNELS_ONLY = re.compile(
    r"(linalg\.)?(eig.*|svd|qr|lu.*|pinv.*|cond|matrix_rank|inv.*|solve.*|tensor(inv|solve))|geqrf|mode"
    r"|kthvalue|.*median|argsort|sort|topk|cumm(ax|in)|hash_tensor|nextafter|.*_solve|cholesky_inverse|logdet"
)
_KINDS = {"b": torch.bool, "i": torch.int64, "f": torch.float32, "c": torch.complex64}
_NAMES = {"torch": torch, "F": torch.nn.functional, "Tensor": torch.Tensor}


class _Unprintable(Exception):
    pass


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.seen: list[Any] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen.append(func)
        return func(*args, **(kwargs or {}))


class _Printer:
    """Prints a sample twice: as a form with holes, and as plain source over the tensors a0, a1..."""

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.tensors: list[torch.Tensor] = []

    def show(self, value: Any) -> tuple[str, str]:
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return self._hole(value), f"a{len(self.tensors) - 1}"
        if isinstance(value, list | tuple):
            shown = [self.show(item) for item in value]
            return "[" + ", ".join(s[0] for s in shown) + "]", "[" + ", ".join(s[1] for s in shown) + "]"
        if isinstance(value, float):
            text = repr(round(value, 3) or value) if math.isfinite(value) else f'float("{value}")'
            return (text if self.exact or not math.isfinite(value) else f"{{near:{text}}}"), text
        if isinstance(value, str) and not set(value) & set('{|}"\\'):
            return f'"{value}"', f'"{value}"'
        if value is None or type(value) in (bool, int) or value in (torch.float32, torch.float64):
            return str(value), str(value)
        raise _Unprintable

    def _hole(self, tensor: torch.Tensor) -> str:
        if tensor.layout != torch.strided or tensor.numel() > _MAX_ELEMENTS or tensor.dim() > 5:
            raise _Unprintable
        first, serial = self.tensors[0], len(self.tensors)
        if serial == 1:
            return "{x}"
        sizes = ",".join(map(str, tensor.shape))
        alike = tensor.shape == first.shape and not self.exact
        if tensor.dtype == torch.bool and first.dtype != torch.bool:
            return f"{{mask{serial}}}" if alike else f"{{bools{serial}:{sizes}}}"
        if tensor.dtype == first.dtype and (tensor.is_floating_point() or tensor.is_complex() or alike):
            positive = tensor.is_floating_point() and tensor.numel() > 2 and bool((tensor >= 0).all())
            hole = "positive" if positive else "new"
            return f"{{same{serial}}}" if alike else f"{{{hole}{serial}:{sizes}}}"
        if tensor.dtype != torch.int64 or not tensor.numel():
            raise _Unprintable
        if tensor.numel() <= _MAX_LITERAL:
            return f"{{literal{serial}:{tensor.tolist()}}}"
        return f"{{ints{serial}:{int(tensor.min())},{int(tensor.max()) + 1},{sizes}}}"


def _callee(name: str) -> str | None:
    """How source names the operator, or the empty string for one that is only a method."""
    found: Any = torch
    for part in name.split("."):
        found = getattr(found, part, None)
    if callable(found):
        return f"torch.{name}".replace("torch.nn.functional.", "F.")
    return "" if callable(getattr(torch.Tensor, name, None)) else None


def _spell(callee: str, name: str, parts: list[str]) -> str:
    if callee:
        return f"{callee}({', '.join(parts)})"
    return f"{parts[0]}.{name}({', '.join(parts[1:])})"


def _compiles(source: str, tensors: int) -> bool:
    parameters = ", ".join(f"a{i}" for i in range(tensors + 1))
    resolve = torch._jit_internal.createResolutionCallbackFromEnv(types.SimpleNamespace(**_NAMES))
    try:
        torch._C.CompilationUnit().define(f"def f({parameters}):\n    return {source}\n", resolve)
    except Exception:
        return False
    return True


def _scripts(callee: str, name: str, parts: list[str], tensors: int) -> str | None:
    """The other spellings that TorchScript compiles, or None if it refuses the plain one."""
    if not _compiles(_spell(callee, name, parts), tensors):
        return None
    others = {"o": _spell(callee, name, [*parts, f"out=a{tensors}"])} if callee.startswith("torch") else {}
    if parts[:1] == ["a0"]:
        for letter, method in (("m", name), ("i", name + "_")):
            if hasattr(torch.Tensor, method):
                others[letter] = _spell("", method, parts)
    return "".join(letter for letter, source in others.items() if _compiles(source, tensors))


def _limits(name: str, seen: list[Any], decomposed: Any) -> list[str]:
    never = ["foreign"] if _SAME_KERNELS_ONLY.fullmatch(name) else []
    tags = {tag for operator in seen for tag in operator.tags}
    if tags & {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}:
        never += ["static", "portable"]
    if "." in name.removeprefix("nn.functional.") or not all(
        torch.Tag.core in operator.tags or operator in decomposed for operator in seen
    ):
        never.append("portable")
    return never


def _templates(info: Any, decomposed: Any) -> Iterator[dict[str, Any]]:
    callee = _callee(info.name)
    supported = info.supported_dtypes("cpu")
    takes = "".join(kind for kind, dtype in _KINDS.items() if dtype in supported)
    if callee is None or not takes or _LEFT_OUT.fullmatch(info.name):
        return
    name = info.name.rpartition(".")[2]
    exact = bool(_EXACT.fullmatch(info.name))
    kind = next(kind for kind in "ficb" if kind in takes)
    # Samples are grouped by their argument types, so that each option survives the cut.
    patterns: dict[str, dict[Any, tuple[str, list[str], list[torch.Tensor]]]] = {}
    # Not info.sample_inputs, which walks the stack and seeds every device for each sample.
    for sample in itertools.islice(info.sample_inputs_func(info, "cpu", _KINDS[kind], False), _SAMPLES_READ):
        printer = _Printer(exact)
        options = {k: v for k, v in sample.kwargs.items() if k not in ("device", "requires_grad")}
        try:
            shown = [printer.show(value) for value in (sample.input, *sample.args)]
            for key, value in options.items():
                hole, text = printer.show(value)
                shown.append((f"{key}={hole}", f"{key}={text}"))
        except _Unprintable:
            continue
        form = _spell(callee, name, [hole for hole, _ in shown])
        if not printer.tensors:
            form = form[:-1] + "{device})"
        parts = [text for _, text in shown]
        pattern = re.sub(r"-?\b\d+", "0", ",".join(parts)).replace("True", "False")
        rank = printer.tensors[0].dim() if printer.tensors else 0
        patterns.setdefault(pattern, {}).setdefault((form, rank), (form, parts, printer.tensors))
    turns = itertools.zip_longest(*([(p, s) for s in found.values()] for p, found in patterns.items()))
    scripts: dict[str, str | None] = {}
    for pattern, (form, parts, tensors) in itertools.islice(
        filter(None, itertools.chain.from_iterable(turns)), _FORMS_KEPT
    ):
        try:
            with _Recorder() as recorder:
                result = eval(
                    _spell(callee, name, parts), _NAMES | {f"a{i}": t for i, t in enumerate(tensors)}
                )
        except Exception:
            continue
        first = result[0] if isinstance(result, list | tuple) and result else result
        if not isinstance(first, torch.Tensor):
            continue
        if any(torch.Tag.nondeterministic_seeded in operator.tags for operator in recorder.seen):
            return
        if pattern not in scripts:
            scripts[pattern] = _scripts(callee, name, parts, len(tensors))
        yield {
            "name": name,
            "form": form,
            "takes": takes if tensors and not exact else kind,
            "shape": list(tensors[0].shape) if tensors else None,
            "exact": exact,
            "never": _limits(info.name, recorder.seen, decomposed) + ["script"] * (scripts[pattern] is None),
            "scripts": scripts[pattern] or "",
        }


def harvest() -> list[dict[str, Any]]:
    from torch._decomp import core_aten_decompositions
    from torch.testing._internal.common_methods_invocations import op_db

    decomposed = set(core_aten_decompositions())
    templates: list[dict[str, Any]] = []
    for info in op_db:
        torch.default_generator.manual_seed(0)
        # An entry that this build cannot sample costs only itself.
        with contextlib.suppress(Exception):
            templates += list(_templates(info, decomposed))
    return templates


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(harvest(), file)
