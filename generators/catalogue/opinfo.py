"""Reads OpInfo and ModuleInfo, and writes their samples as JSON: each as a template that fits other operands.

Run this in a process of its own: importing the databases takes seconds, reseeds torch and freezes its flags.
"""

from __future__ import annotations

import contextlib
import inspect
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

from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.aten_call import Call, Decomposer, Recorder

_SAMPLES_READ, _TEMPLATES_KEPT = 150, 12
_MAX_ELEMENTS, _MAX_LITERAL = 400, 12
# A program's integers are int64, and so must be those that index them.
_KINDS = {"f": torch.float32, "i": torch.int64, "c": torch.complex64, "b": torch.bool}
_LEFT_OUT = re.compile(
    # Uninitialized memory, memory outside the operand, or nothing that a graph can hold.
    r".*empty.*|resize.*|as_strided.*|.*_lowrank|.*sparse.*|jiterator.*|chalf|to|item|.*_backward|torch\..*|_.*"
    # Casts that may be out of range, shifts past the width, and indices that must be distinct or sorted.
    r"|byte|char|short|int|long|bitwise_(left|right)_shift|.*max_unpool.*|put|index_copy|searchsorted|bucketize"
    # Pivots are not checked, and a failed factorization leaves its result unspecified.
    r"|.*lu_solve|.*ldl_.*|lu_unpack|.*cholesky(_ex)?|.*lstsq"
    # Plain Python over operators that are read themselves.
    r"|masked\..*|.*multi_head_attention_forward"
)
# The answer is unique only up to a sign or an order, or is too ill-conditioned to compare.
_ILL_POSED = re.compile(
    r"(linalg\.)?(eig.*|svd|qr|lu.*|pinv.*|cond|matrix_rank|inv.*|solve.*|tensor(inv|solve))"
    r"|geqrf|mode|hash_tensor|nextafter|.*_solve|cholesky_inverse|logdet"
)
# Other operands would give these repeated indices or hidden writes, or the catalogue has a better template.
_NO_TEMPLATE = re.compile(
    r"unsafe_.*|scatter|index_put|.*fractional_max_pool.*|.*batch_norm|.*instance_norm|.*one_hot|.*\.embedding"
)
# A program's values often tie, and other kernels may then give other indices.
_BREAKS_TIES = re.compile(r"kthvalue|.*median|argsort|sort|topk|cumm(ax|in)")
# These loop, allocate or index by the values of their operands, so they get only tensors like the sample's.
_EXACT = re.compile(
    r".*polynomial.*|.*zeta|igammac?|bincount|hist.*|repeat_interleave|.*matrix_exp|.*ctc_loss|.*embedding_bag"
    r"|.*multi(label)?_margin_loss|unravel_index|lcm|gcd|.*grid_sample.*|combinations|.*quantile|i?stft"
    r"|linalg\.(eig.*|svd.*|pinv|cond|matrix_rank|matrix_norm|norm|tensor.*)|svd|pinverse|norm"
)
# These draw random numbers, or layer_table.py knows which targets take them.
_NO_LAYER = re.compile(r"Lazy.*|Transformer.*|Multihead.*|RNN|LSTM|GRU|Fractional.*|CTCLoss")
_EXACT_LAYER = re.compile(r"Multi(Label)?MarginLoss|BCELoss|.*NLLLoss|KLDivLoss|.*EmbeddingLoss")
_FLOAT = re.compile(r"(?<![\w.$])-?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)")
# A form with no dimension, size or index of its own fits an operand of any rank.
_SHAPELESS = re.compile(r"[\w.]*\(?\$x[\w.(]*(, \$(same\d|mask\d|\{near:[^}]*\}))*\)")
_NAMES = {"torch": torch, "F": torch.nn.functional, "Tensor": torch.Tensor}


class _Unprintable(Exception):
    pass


class _Printer:
    """Prints a sample's arguments over the tensors $0, $1... and with $T for the dtype under test."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.tensors: list[torch.Tensor] = []

    def show(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if value.layout != torch.strided or value.numel() > _MAX_ELEMENTS or value.dim() > 5:
                raise _Unprintable
            self.tensors.append(value)
            return f"${len(self.tensors) - 1}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(self.show, value)) + "]"
        if isinstance(value, float):
            return repr(round(value, 3) or value) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, str) and not set(value) & set('${|}"\\'):
            return f'"{value}"'
        if isinstance(value, torch.dtype) and value == self.dtype:
            return "$T"
        if (
            value is None
            or type(value) in (bool, int)
            or isinstance(value, torch.dtype | torch.memory_format)
        ):
            return str(value)
        raise _Unprintable

    def source(self, call: str) -> str:
        """As Python, over the tensors a0, a1..."""
        return call.replace("$T", str(self.dtype)).replace("$", "a")


def _function(name: str) -> Any:
    found: Any = torch
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _signatures(name: str) -> set[tuple[tuple[str, bool], ...]]:
    """The positional parameters of each overload, and whether each has a default."""
    if inspect.isfunction(function := _function(name)):
        found = inspect.signature(function).parameters.values()
        named = [p for p in found if p.kind is p.POSITIONAL_OR_KEYWORD]
        if named:
            return {tuple((p.name, p.default is not p.empty) for p in named)}
    packet = getattr(torch.ops.aten, name.rpartition(".")[2], None)
    schemas = [getattr(packet, overload)._schema for overload in packet.overloads()] if packet else []
    return {tuple((p.name, p.has_default_value()) for p in s.arguments if not p.kwarg_only) for s in schemas}


def _with_named_options(name: str, parts: list[str]) -> list[str]:
    """The minimizer can drop any keyword, but only the last of a row of positional arguments."""
    fitting = {signature[: len(parts)] for signature in _signatures(name) if len(signature) >= len(parts)}
    if len(fitting) != 1:
        return parts
    keywords = [f"{word}=" if is_optional else "" for word, is_optional in fitting.pop()]
    return list(map(str.__add__, keywords, parts)) if sum(map(bool, keywords)) > 1 else parts


def _call(name: str, parts: list[str]) -> str:
    if callable(_function(name)):
        return f"torch.{name}({', '.join(parts)})".replace("torch.nn.functional.", "F.")
    if not hasattr(torch.Tensor, name) or parts[:1] != ["$0"] or name.startswith("__"):
        raise _Unprintable
    return f"$0.{name}({', '.join(parts[1:])})" if callable(getattr(torch.Tensor, name)) else f"$0.{name}"


def _printed(info: Any, dtype: torch.dtype) -> Iterator[tuple[str, _Printer]]:
    """Samples take turns by their argument types, so that each option survives the cut."""
    patterns: dict[str, dict[Any, tuple[str, _Printer]]] = {}
    torch.default_generator.manual_seed(0)
    # Not info.sample_inputs, which walks the stack and seeds every device for each sample.
    for sample in itertools.islice(info.sample_inputs_func(info, "cpu", dtype, False), _SAMPLES_READ):
        printer = _Printer(dtype)
        with contextlib.suppress(_Unprintable):
            parts = _with_named_options(info.name, [printer.show(v) for v in (sample.input, *sample.args)])
            options = {k: v for k, v in sample.kwargs.items() if k not in ("device", "requires_grad")}
            call = _call(info.name, parts + [f"{k}={printer.show(v)}" for k, v in options.items()])
            shapes = tuple(tensor.shape for tensor in printer.tensors)
            patterns.setdefault(re.sub(r"\b\d+", "0", call), {}).setdefault((call, shapes), (call, printer))
    turns = itertools.zip_longest(*(found.values() for found in patterns.values()))
    return filter(None, itertools.chain.from_iterable(turns))


def _run(call: str, printer: _Printer, **names: Any) -> list[Call]:
    """The ATen calls that it makes. Raises unless it gives a tensor, writes nothing and is not random."""
    copies = {f"a{at}": tensor.clone() for at, tensor in enumerate(printer.tensors)}
    recorder = Recorder()
    with recorder:
        result = eval(printer.source(call), _NAMES | names | copies)
    first = result[0] if isinstance(result, list | tuple) else result
    is_random = any(torch.Tag.nondeterministic_seeded in func.tags for func, _, _ in recorder.calls)
    # A norm in training mode, for one, writes to its running statistics.
    writes = any(map(_differs, copies.values(), printer.tensors))
    if not isinstance(first, torch.Tensor) or writes or (is_random and "attention(" not in call):
        raise _Unprintable
    if re.search(r"dropout_p=0\.\d*[1-9]", call):
        raise _Unprintable
    return recorder.calls


def _differs(one: torch.Tensor, other: torch.Tensor) -> bool:
    return not torch.allclose(one, other, rtol=0, atol=0, equal_nan=True)


def _hole(at: int, tensors: list[torch.Tensor], exact: bool) -> str:
    """What stands for the operand at this position in a template. emit/holes.py fills it."""
    first, tensor = tensors[0], tensors[at]
    if at == 0:
        return "$x"
    sizes = ",".join(map(str, tensor.shape))
    alike = tensor.shape == first.shape and not exact
    if tensor.dtype == torch.bool and first.dtype != torch.bool:
        return f"$mask{at}" if alike else f"${{bools{at}:{sizes}}}"
    if tensor.dtype == first.dtype and (tensor.is_floating_point() or tensor.is_complex() or alike):
        positive = tensor.is_floating_point() and tensor.numel() > 2 and bool((tensor >= 0).all())
        return f"$same{at}" if alike else f"${{{'positive' if positive else 'new'}{at}:{sizes}}}"
    if tensor.dtype != torch.int64 or not tensor.numel():
        raise _Unprintable
    if tensor.numel() <= _MAX_LITERAL:
        return f"${{literal{at}:{tensor.tolist()}}}"
    return f"${{ints{at}:{int(tensor.min())},{int(tensor.max()) + 1},{sizes}}}"


def _form(call: str, printer: _Printer, exact: bool) -> str:
    form = call.replace("$T", str(printer.dtype))
    if re.search(r"\(.*torch\.(?!float32|float64)", form):
        raise _Unprintable
    if not exact:
        form = _FLOAT.sub(r"${near:\g<0>}", form)
    form = re.sub(r"\$(\d+)", lambda found: _hole(int(found[1]), printer.tensors, exact), form)
    return form if printer.tensors else form[:-1] + "$device)"


def _compiles(source: str) -> bool:
    parameters = ", ".join(sorted(set(re.findall(r"\b(?:a\d+|result)\b", source))))
    resolve = torch._jit_internal.createResolutionCallbackFromEnv(types.SimpleNamespace(**_NAMES))
    try:
        torch._C.CompilationUnit().define(f"def f({parameters}):\n    return {source}\n", resolve)
    except Exception:
        return False
    return True


def _scripts(name: str, source: str) -> str | None:
    """The other spellings that TorchScript compiles, or None if it refuses the plain one."""
    if not _compiles(source):
        return None
    others = {"o": f"{source[:-1]}, out=result)"} if source.startswith("torch") else {}
    if found := re.fullmatch(r"[\w.]+\(a0(?:, (.*))?\)|a0\.\w+\((.*)\)", source):
        for letter, method in (("m", name), ("i", name + "_")):
            if hasattr(torch.Tensor, method):
                others[letter] = f"a0.{method}({found[1] or found[2] or ''})"
    return "".join(letter for letter, other in others.items() if _compiles(other))


def _limits(name: str, seen: set[Any], decomposer: Decomposer) -> list[str]:
    """The tags of the targets that cannot take it."""
    never = ["foreign"] if _ILL_POSED.fullmatch(name) or _BREAKS_TIES.fullmatch(name) else []
    tags = {tag for operator in seen for tag in operator.tags}
    if tags & {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}:
        never += ["static", "portable"]
    is_core = all(torch.Tag.core in operator.tags or operator in decomposer.table for operator in seen)
    if "." in name.removeprefix("nn.functional.") or not is_core:
        never.append("portable")
    return never


def _templates(info: Any, decomposer: Decomposer) -> Iterator[dict[str, Any]]:
    name, exact = info.name.rpartition(".")[2], bool(_EXACT.fullmatch(info.name))
    kinds = [kind for kind, dtype in _KINDS.items() if dtype in info.supported_dtypes("cpu")]
    seen: set[tuple[str, int]] = set()
    scripts: dict[str, str | None] = {}
    for call, printer in _printed(info, _KINDS[kinds[0]]):
        shape = list(printer.tensors[0].shape) if printer.tensors else None
        try:
            form = _form(call, printer, exact)
            if (form, len(shape or ())) in seen:
                continue
            seen.add((form, len(shape or ())))
            calls = _run(call, printer)
        except Exception:
            continue
        if (pattern := re.sub(r"-?\b\d+|True|False", "0", call)) not in scripts:
            scripts[pattern] = _scripts(name, printer.source(call))
        yield {
            "name": name,
            "form": form,
            "takes": "".join(kinds) if printer.tensors and not exact else kinds[0],
            "shape": shape,
            "exact": exact,
            "never": _limits(info.name, {func for func, _, _ in calls}, decomposer)
            + (["script"] if scripts[pattern] is None else []),
            "scripts": scripts[pattern] or "",
            "call": "",
            "fits_any_rank": shape is None or bool(not exact and _SHAPELESS.fullmatch(form)),
            "called": aten_call.names(calls),
            "leaves": decomposer.leaves(calls),
        }


def _listed(printer: _Printer, given: Any) -> str:
    options = {name: value for name, value in given.kwargs.items() if name not in ("device", "dtype")}
    return ", ".join(
        [*map(printer.show, given.args), *(f"{k}={printer.show(v)}" for k, v in options.items())]
    )


def _layer(name: str, sample: Any, decomposer: Decomposer) -> dict[str, Any]:
    options, printer, exact = (
        _Printer(torch.float32),
        _Printer(torch.float32),
        bool(_EXACT_LAYER.fullmatch(name)),
    )
    form = f"nn.{name}({_listed(options, sample.constructor_input)})"
    call = f"layer({_listed(printer, sample.forward_input)})"
    x = printer.tensors[0]
    if options.tensors or "inplace=True" in form or not (x.is_floating_point() and x.numel()):
        raise _Unprintable
    layer = eval(form, {"nn": torch.nn})
    calls = _run(call, printer, layer=layer)
    return {
        "name": name,
        "form": form,
        "call": "$" + _form(call, printer, exact),
        "takes": "f",
        "shape": list(x.shape),
        "exact": exact,
        "never": _limits(name, {func for func, _, _ in calls}, decomposer),
        "scripts": "",
        "fits_any_rank": not exact and _takes_any_rank(layer, printer.tensors),
        "called": aten_call.names(calls),
        "leaves": decomposer.leaves(calls),
    }


def _takes_any_rank(layer: torch.nn.Module, operands: list[torch.Tensor]) -> bool:
    if any(each.shape != operands[0].shape for each in operands):
        return False
    with contextlib.suppress(Exception):
        for shape in ((), (2, 3, 1, 2, 3)):
            layer(*(torch.rand(shape) for _ in operands))
        return True
    return False


def _layers(info: Any, decomposer: Decomposer) -> Iterator[dict[str, Any]]:
    """One for each set of options and rank. Those with the most options come first."""
    torch.default_generator.manual_seed(0)
    samples = info.module_inputs_func(info, "cpu", torch.float32, False, training=False)[:_SAMPLES_READ]
    seen: set[Any] = set()
    for sample in sorted(samples, key=lambda each: -len(each.constructor_input.kwargs)):
        with contextlib.suppress(Exception):
            template = _layer(info.module_cls.__name__, sample, decomposer)
            if (key := (template["form"], template["fits_any_rank"] or len(template["shape"]))) not in seen:
                seen.add(key)
                try:
                    torch.jit._script.script(eval(template["form"], {"nn": torch.nn}))
                except Exception:
                    template["never"].append("script")
                yield template


def harvest() -> list[dict[str, Any]]:
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    decomposer, templates = Decomposer(), list[dict[str, Any]]()
    operators = (i for i in op_db if not (_LEFT_OUT.fullmatch(i.name) or _NO_TEMPLATE.fullmatch(i.name)))
    layers = (i for i in module_db if not _NO_LAYER.fullmatch(i.module_cls.__name__))
    for found in (*(_templates(i, decomposer) for i in operators), *(_layers(i, decomposer) for i in layers)):
        # An entry that this build cannot sample costs only itself.
        with contextlib.suppress(Exception):
            templates += itertools.islice(found, _TEMPLATES_KEPT)
    return templates


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(harvest(), file, separators=(",", ":"))
