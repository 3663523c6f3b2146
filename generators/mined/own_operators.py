"""Cases for a user's own `torch.library` operator, from its schema or from the user's samples."""

from __future__ import annotations

import functools
import importlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import require
from torchtrip.generators.base.options import GeneratorOptions, OptionsError
from torchtrip.generators.catalogue import aten_call, aten_samples
from torchtrip.generators.catalogue.aten_call import Arguments
from torchtrip.generators.catalogue.sample_table import Operand, Sample
from torchtrip.generators.mined.register import Catalogue
from torchtrip.generators.sweep import drawn, source, values
from torchtrip.generators.sweep.variants import Caller, Picker
from torchtrip.oracles.types.backend import Sweep

_NAME = re.compile(r"(\w+(?:\.\w+)*):(?:(\w+)::)?(\w+)(?:\.(\w+))?(?:=(\w+))?")
_FORM = "MODULE:FUNCTION or MODULE:NAMESPACE::NAME, and then =SAMPLES if it has such a function"
# Those of the first tensor and of the others: alike, square, of other ranks, and to be broadcast.
_SHAPES = (
    *((shape, shape) for shape in ((3, 19), (4, 4), (19,), (2, 3, 5), (2, 3, 4, 5), ())),
    ((3, 19), (19,)),
    ((1, 19), (3, 19)),
)
_MOST_TRIES, _MOST_GIVEN = 60, 100
_GRADIENT_ODDS = 0.5


@dataclass(frozen=True)
class Operator:
    # Importing this registers it.
    module: str
    # Those of one overload.
    samples: tuple[Sample, ...]


@functools.cache
def operators(name: str) -> list[Operator]:
    """One for each overload that eager takes a call of. Raises OptionsError if there is none."""
    if not (parts := _NAME.fullmatch(name)):
        raise OptionsError(f"{name!r} names no operator of your own. Write {_FORM}.")
    home, namespace, function, overload, sampler = parts.groups()
    try:
        module = importlib.import_module(home)
    except Exception as error:
        raise OptionsError(f"{home} does not import: {error!r}. Install it, or set PYTHONPATH.") from None
    found = getattr(getattr(torch.ops, namespace) if namespace else module, function, None)
    if not (overloads := _overloads(getattr(found, overload, None) if overload else found)):
        raise OptionsError(f"{name.partition('=')[0]} is no torch.library operator. Write {_FORM}.")
    with sandbox.isolated():
        calls = _given_calls(module, sampler) if sampler else None
        each = [
            tuple(_from_schema(func) if calls is None else _from_calls(func, calls)) for func in overloads
        ]
    if not any(each):
        raise OptionsError(
            f"eager takes none of the calls that {home}.{sampler} gives, on new values"
            if sampler
            else f"eager takes no call drawn from {overloads[0]._schema}. Give samples: {name}=SAMPLES"
        )
    return [Operator(home, samples) for samples in each if samples]


def _overloads(found: Any) -> list[Any]:
    # What torch.library.custom_op returns holds its operator.
    found = getattr(found, "_opoverload", found)
    if isinstance(found, torch._ops.OpOverloadPacket):
        return [getattr(found, name) for name in found.overloads()]
    return [found] if isinstance(found, torch._ops.OpOverload) else []


def _given_calls(module: ModuleType, sampler: str) -> list[tuple[Any, Any]]:
    try:
        given = list(itertools.islice(getattr(module, sampler)(), _MOST_GIVEN))
    except Exception as error:
        raise OptionsError(f"cannot get samples from {module.__name__}.{sampler}: {error!r}") from None
    calls = []
    for call in given:
        match call:
            case [tuple() | list() as args, dict() as kwargs]:
                calls.append((args, kwargs))
            case [*args]:
                calls.append((args, {}))
            case _:
                calls.append(((call,), {}))
    return calls


def _from_calls(func: Any, calls: list[tuple[Any, Any]]) -> Iterator[Sample]:
    """A tensor keeps its shape and its range of values, and its dtype if the plain one will not do."""
    for args, kwargs in calls:
        if len(args) > len(aten_call.parameters(func)) or kwargs.keys() - aten_call.parameters(func):
            continue
        arguments = aten_call.named(func, args, kwargs)
        dtype = next((tensor.dtype for tensor in aten_call.tensors(arguments)), torch.float32)
        kind = (
            "f"
            if dtype.is_floating_point
            else "c"
            if dtype.is_complex
            else "b"
            if dtype == torch.bool
            else "i"
        )
        try:
            attempts = [_encoded(arguments, tested) for tested in (dtype, None)]
        except ValueError as error:
            raise OptionsError(f"an argument in a sample of {func} cannot be written: {error}") from None
        yield from itertools.islice((sample for _, sample in drawn.valid(str(func), kind, attempts)), 1)


def _encoded(arguments: Arguments, tested: Any) -> Arguments:
    """As OpInfo's samples are stored."""
    seen = aten_samples._Seen("", "", tested, arguments)
    return {name: aten_samples._encoded(value, name, seen) for name, value in arguments.items()}


def _from_schema(func: Any) -> Iterator[Sample]:
    """The first call that eager takes of each form. A kernel in C++ may trust its caller, so few are odd."""
    has_optional = any("Optional[Tensor]" in str(each.type) for each in func._schema.arguments)
    for kind, shapes, is_full in itertools.product("fi", _SHAPES, {False, has_optional}):
        attempts = itertools.islice(_attempts(func, kind, shapes, is_full), _MOST_TRIES)
        yield from itertools.islice((sample for _, sample in drawn.valid(str(func), kind, attempts)), 1)


def _attempts(func: Any, kind: str, shapes: tuple[Any, Any], is_full: bool) -> Iterator[Arguments]:
    choices: dict[str, list[Any]] = {}
    shape = shapes[0]
    for name, parameter in aten_call.parameters(func).items():
        if str(parameter.type) == "Tensor" or (is_full and str(parameter.type) == "Optional[Tensor]"):
            positive, index = Operand(shape, "", "range", (1, 5)), Operand(shape, "int64", "range", (0, 1))
            choices[name], shape = [Operand(shape), positive, index, Operand(shape, "bool")], shapes[1]
        elif not parameter.has_default_value():
            choices[name] = drawn.choices(parameter, kind, str(func))
    for chosen in itertools.product(*choices.values()):
        yield dict(zip(choices, chosen, strict=True))


def write(item: Operator, round_: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    name, is_inference = item.samples[0].operator, "gradients" in options.disable
    gradients = not is_inference and (round_ == 0 or chooser.chance(_GRADIENT_ODDS))
    with sandbox.isolated():
        picker = Picker(Sweep(seconds=0), chooser, round_ == 0, options.disable)
        require(variants := picker.variants([Caller(item.samples, frozenset(), gradients)]))
        has_special = round_ % 3 == 2 and "special-values" not in options.disable
        calls = values.ALL_CALLS if has_special else values.FINITE_CALLS
        text = source.case_file(
            variants, 1 if "later-calls" in options.disable else calls, [f"import {item.module}"]
        )
    return Generated(text, (name.rpartition(".")[0],), ("gradients",) if "requires_grad_" in text else ())


def items(options: GeneratorOptions) -> list[Operator]:
    return [each for name in options.only_ops for each in operators(name)]


# It is not registered, since only `--only-ops` can say what is in it.
CATALOGUE = Catalogue("own-operators", "Calls of the user's own operators.", items, write)
