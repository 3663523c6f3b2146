"""The parameters of the model's forward, and the calls that are made to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchtrip.generators.program import later_calls, printer
from torchtrip.generators.program.policy import BATCH, LATER_BATCHES
from torchtrip.generators.program.program import CallSetup, Input, Program


@dataclass(frozen=True)
class Signature:
    inputs: list[Input]
    # How many of them can be given by position, and how many are.
    positional: int
    given_by_position: int
    var_args: bool
    var_kwargs: bool

    def parameters(self) -> list[str]:
        listed = [_declaration(each) for each in self.inputs]
        if self.var_args or self.positional < len(listed):
            listed.insert(self.positional, "*args" if self.var_args else "*")
        return [*listed, "**kwargs"] if self.var_kwargs else listed


@dataclass(frozen=True)
class Call:
    setup: CallSetup
    args: list[str]
    kwargs: list[tuple[str, str]]

    def source(self) -> str:
        pairs = [f'"{name}": {value}' for name, value in self.kwargs]
        return printer.listed(
            "(", [printer.listed("(", self.args, ")"), printer.listed("{", pairs, "}")], ")"
        )


def _declaration(each: Input) -> str:
    if each.annotation:
        return f"{each.name}: {each.annotation}" + (each.default and f" = {each.default}")
    return each.name + (each.default and f"={each.default}")


def draw_signature(program: Program) -> Signature:
    inputs = sorted(program.inputs, key=lambda each: bool(each.default))
    positional = given = len(inputs)
    least = 1
    if program.has_tag("traced"):
        # The tracer binds no keyword-only parameter, so only those that are left out can be.
        least = max(at + 1 for at, each in enumerate(inputs) if each.argument(CallSetup()) is not None)
    if len(inputs) > least and program.uses("keyword-only"):
        positional = given = program.chooser.between(least, len(inputs) - 1)
    if program.uses("keywords"):
        given = program.chooser.below(max(given, 1))
    return Signature(inputs, positional, given, program.uses("var-args"), program.uses("var-kwargs"))


def draw_calls(program: Program, signature: Signature) -> list[Call]:
    setups = [CallSetup()]
    resized = "new-sizes" in program.policy.on and any(each.batched for each in signature.inputs)
    if "later-calls" in program.policy.on or {"scalar-inputs", "optional-inputs"} & {*program.features}:
        setups += [CallSetup(first=False)] * program.chooser.between(1, 1 if resized else 2)
    if resized:
        setups.append(CallSetup(first=False, batch=program.chooser.pick(LATER_BATCHES)))
    if "nested-errors" in program.features:
        setups.append(CallSetup(first=False, batch=BATCH, faulty=True))
    changes = [name for name in later_calls.CHANGES if name in program.policy.on]
    setups += [CallSetup(first=False, change=change) for change in changes]
    if resized and program.uses("sizes-0-and-1"):
        setups += [CallSetup(first=False, batch=size) for size in program.chooser.shuffled((1, 0))]
    least = max(program.least_calls, 3 if program.before_call else 1)
    setups += [CallSetup(first=False)] * (least - len(setups))
    return [_call(program, signature, replace(setup, index=index)) for index, setup in enumerate(setups)]


def _call(program: Program, signature: Signature, setup: CallSetup) -> Call:
    args: list[str] = []
    kwargs: list[tuple[str, str]] = []
    arguments = [each.argument(setup) or "" for each in signature.inputs]
    if setup.change:
        arguments = later_calls.changed(program, setup.change, arguments)
    for position, (each, argument) in enumerate(zip(signature.inputs, arguments, strict=True)):
        if not argument:
            continue
        if position == len(args) and position < signature.given_by_position:
            args.append(argument)
        else:
            kwargs.append((each.name, argument))
    return Call(setup, args, program.chooser.shuffled(kwargs))
