"""Writes a few calls of one operator as a case file."""

from __future__ import annotations

import contextlib
import keyword
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue import aten_call
from torchtrip.generators.catalogue.aten_call import Arguments
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.program import printer
from torchtrip.generators.program.program import Owner
from torchtrip.generators.program.scope import INDENT
from torchtrip.generators.sweep import values
from torchtrip.oracles.eager.case import INPUT_SEED, MODEL_SEED

_REDUCTIONS = ("none", "mean", "sum")
_MOST_NAMED_RESULTS = 4


@dataclass(frozen=True)
class Variant:
    """One statement, known to run."""

    sample: Sample
    dtype: str
    gradients: bool
    result: Any
    # A converter folds and packs constants, so a weight takes another way through it than an input does.
    has_constants: bool = False

    @property
    def is_view(self) -> bool:
        return any(aten_call.overload(each).is_view for each in self.sample.forward) and any(
            part._is_view() for part in aten_call.tensors(self.result)
        )


class _Name(str):
    """A variable, as opposed to a string."""


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return f'"{value}"' if type(value) is str else str(value)


def _argument_lists(sample: Sample, arguments: Arguments) -> Iterator[list[str]]:
    """With options by name, since the minimizer can drop any keyword. Then with them by position."""
    declared = sample.parameters
    given = [name for name in declared if name in arguments]
    by_position = [name for name in declared if not declared[name].kwarg_only]
    required = [
        n for n in by_position if n in given and (keyword.iskeyword(n) or not declared[n].has_default_value())
    ]
    for leading in (required, [name for name in by_position if name in given]):
        names = by_position[: by_position.index(leading[-1]) + 1] if leading else []
        head = [_literal(arguments.get(name, declared[name].default_value)) for name in names]
        yield head + [f"{name}={_literal(arguments[name])}" for name in given if name not in names]


def _spellings(sample: Sample, arguments: Arguments) -> Iterator[str]:
    stem = aten_call.stem(sample.operator)
    lists = [", ".join(each) for each in _argument_lists(sample, arguments)]
    in_words = re.sub(r"reduction=(\d)", lambda found: f'reduction="{_REDUCTIONS[int(found[1])]}"', lists[0])
    for name in dict.fromkeys((re.sub("^(linalg|special|fft)_", r"\1.", stem), sample.name)):
        if not name.startswith("_") or name.startswith("_foreach"):
            yield from (f"F.{name}({text})" for text in (in_words, *lists))
            yield from (f"torch.{name}({text})" for text in lists)
            first, _, rest = lists[0].partition(", ")
            yield f"{first}.{name}({rest})"
    yield f"torch.ops.{sample.operator.rpartition('.')[0]}({lists[0]})"


def _spelled(variant: Variant, arguments: Arguments, names: Sequence[str]) -> str:
    """A public function, if one makes just this call. Else the operator itself."""
    sample, func = variant.sample, aten_call.overload(variant.sample.operator)
    given = values.evaluated(sample, variant.dtype)
    variables = {
        "torch": torch,
        "F": torch.nn.functional,
        **dict(zip(names, aten_call.tensors(given), strict=True)),
    }

    def described(arguments: Arguments) -> str:
        kept = {
            n: v for n, v in arguments.items() if n not in ("device", "layout", "pin_memory", "cudnn_enabled")
        }
        return str(sorted(aten_call.replaced(kept, torch.Tensor, lambda x: (x.data_ptr(), x.shape)).items()))

    # A user's operator may have the name of any function of torch, such as `save`.
    for text in _spellings(sample, arguments) if func.namespace in ("aten", "prims") else ():
        with contextlib.suppress(Exception):
            with torch.inference_mode(), aten_call.Recorder() as recorder:
                result = eval(
                    text.replace("self.", "self_"),
                    {n.replace("self.", "self_"): v for n, v in variables.items()},
                )
            (call,) = (each for each in recorder.calls if each[0] is func or "broadcast" not in str(each[0]))
            is_whole = len(aten_call.tensors(result)) == len(aten_call.tensors(variant.result))
            if (
                is_whole
                and call[0] is func
                and described(aten_call.named(*call)) == described(aten_call.named(func, (), given))
            ):
                return text
    return f"torch.ops.{sample.operator}({', '.join(next(_argument_lists(sample, arguments)))})"


def _in_place(variant: Variant, arguments: Arguments, names: Sequence[str]) -> str | None:
    """The same call as a method that writes to a copy, if eager has one with a result of the same form."""
    sample, result = variant.sample, variant.result
    if variant.gradients or variant.is_view or not (names and isinstance(result, torch.Tensor)):
        return None
    given = aten_call.tensors(values.evaluated(sample, variant.dtype))
    # A write keeps its target's dtype. Eager may not check that first: `mvlgamma_` of integers crashes.
    if given[0].dtype != result.dtype:
        return None
    variables = {"torch": torch, **{n.replace(".", "_"): x for n, x in zip(names, given, strict=True)}}
    for first, *rest in _argument_lists(sample, arguments):
        text = f"{first}.clone().{aten_call.stem(sample.operator)}_({', '.join(rest)})"
        with contextlib.suppress(Exception):
            made = eval(text.replace("self.", "self_"), variables)
            if (made.shape, made.dtype) == (result.shape, result.dtype):
                return text
    return None


def _has_open_results(sample: Sample) -> bool:
    """After the first: scratch memory for its backward, or what it was not asked for."""
    is_unasked = any(
        name.startswith("return_") and not sample.arguments.get(name) for name in sample.parameters
    )
    return is_unasked or "embedding_bag" in sample.operator


class _Writer:
    def __init__(self, calls: int) -> None:
        self._calls = range(calls)
        self.owner = Owner("Model")
        # The source of each in every call.
        self.inputs: dict[str, list[str]] = {}
        self.lines: list[str] = []
        self.results: list[str] = []

    def _operand(self, variant: Variant, operand: Operand, argument: str, is_first: bool) -> str:
        texts = [values.tensor(variant.sample, operand, variant.dtype, call) for call in self._calls]
        is_float = getattr(torch, operand.dtype or variant.dtype).is_floating_point
        if variant.gradients and is_float and argument in variant.sample.differentiable:
            texts = [f"({text}).requires_grad_()" for text in texts]
        elif variant.has_constants and not is_first:
            name = f"weight{len(self.owner.init) + 1}"
            self.owner.init.append(f'self.register_buffer("{name}", {texts[0]})')
            return f"self.{name}"
        self.inputs[name := f"x{len(self.inputs) + 1}"] = texts
        return name

    def _made_inside(self, name: str) -> str:
        """A compiler may write to or reuse a tensor of the graph's own, as it may not an input."""
        self.lines.append(f"inner = {name}.clone()")
        self.results.append("inner")
        return "inner"

    def add(self, variant: Variant, has_inner_operand: bool, writes_too: bool) -> None:
        names: list[str] = []

        def bound(argument: str, value: Any) -> Any:
            def bind(operand: Operand) -> _Name:
                name = self._operand(variant, operand, argument, not names)
                names.append(self._made_inside(name) if has_inner_operand and not names else name)
                return _Name(names[-1])

            return aten_call.replaced(value, Operand, bind)

        arguments = {name: bound(name, value) for name, value in variant.sample.arguments.items()}
        call, result = _spelled(variant, arguments, names), variant.result
        if writes_too and (twin := _in_place(variant, arguments, names)):
            self.lines.append(f"written = {twin}")
            self.results.append("written")
        if "empty" in variant.sample.operator:
            # New memory shows only its shape, dtype and strides.
            call += ".fill_(1)"
        if isinstance(result, tuple) and _has_open_results(variant.sample):
            call, result = f"{call}[0]", result[0]
        if result is None:
            self.lines.append(call)
            return
        is_unpacked = isinstance(result, list | tuple) and 1 < len(result) <= _MOST_NAMED_RESULTS
        targets = [
            f"y{len(self.lines) + 1}{letter}" for letter in ("abcd"[: len(result)] if is_unpacked else [""])
        ]
        self.lines.append(f"{', '.join(targets)} = {call}")
        # A view that is only returned is made outside the compiled graph, and so is its gradient.
        use = " + 1" if variant.is_view else ""
        if is_unpacked:
            self.results += [
                name + use for name, part in zip(targets, result, strict=True) if part is not None
            ]
        elif isinstance(result, list | tuple):
            self.results.append(f"*[part{use} for part in {targets[0]}]" if use else f"*{targets[0]}")
        else:
            self.results.append(targets[0] + use)


def case_file(
    variants: Sequence[Variant], calls: int, settings: Sequence[str], plans_memory: bool = False
) -> str:
    """Raises Reject if eager refuses the first call."""
    writer = _Writer(calls)
    for count, variant in enumerate(variants, 1):
        writer.add(variant, plans_memory and count == len(variants) > 1, plans_memory and count == 1)
    # A model without an input or an output is one that no user has, and some runtimes refuse.
    if not (writer.inputs and writer.results):
        writer.inputs["x"] = ["torch.randn(2)"] * calls
        writer.results.append("x + 1")
    returned = ", ".join(writer.results)
    returned = f"({returned},)" if "*" in returned else returned
    body = [INDENT + line for line in (*writer.lines, f"return {returned}")]
    model = printer.module_class(
        writer.owner, "\n".join([f"def forward(self, {', '.join(writer.inputs)}):", *body])
    )
    distinct = dict.fromkeys(zip(*writer.inputs.values(), strict=True))
    taken = _taken(model, [printer.listed("(", args, ")") for args in distinct])
    listed = [printer.listed("(", [args, "{}"], ")") for args in taken]
    return printer.case_file(settings, [model, printer.returning_list("get_calls", listed)])


def _taken(model_class: str, calls: list[str]) -> Iterator[str]:
    """Those that eager takes, with the values that they will have when the case is run."""
    names = sandbox.new_globals()
    sandbox.execute(model_class, names)
    torch.default_generator.manual_seed(MODEL_SEED)
    names["model"] = sandbox.evaluate("Model()", names)
    torch.default_generator.manual_seed(INPUT_SEED)
    for at, call in enumerate(calls):
        state = torch.get_rng_state()
        try:
            names["args"] = sandbox.evaluate(call, names)
            drawn = torch.get_rng_state()
            sandbox.evaluate("model(*args)", names)
        except Reject:
            require(at)
        else:
            state = drawn
            yield call
        torch.set_rng_state(state)
