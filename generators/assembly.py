"""Writes one whole case from a chooser's decisions."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch

from torchtrip.generators import printer, sandbox, statements
from torchtrip.generators.aim import Aim
from torchtrip.generators.chooser import Chooser
from torchtrip.generators.feature import FEATURES
from torchtrip.generators.features import basics, outputs
from torchtrip.generators.journal import require
from torchtrip.generators.policy import BATCH, draw_policy
from torchtrip.generators.program import Owner, Program
from torchtrip.generators.rehearsal import rehearse
from torchtrip.generators.scope import Scope
from torchtrip.generators.signature import Call, Signature, draw_calls, draw_signature

# Mostly small: a bug needs few operators, and in a large program the first one hides the others.
_SIZES = (2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 8, 10, 12, 16)
_TRIES = 30
_ROOM_FOR_A_FEATURE = 6
_FLAGS = {"training": "TRAINING", "no-grad": "NO_GRAD"}


@dataclass(frozen=True)
class Generated:
    source: str
    # One name for each operator or layer call, and each feature that the case uses.
    operators: tuple[str, ...]
    features: tuple[str, ...]


def write_case(chooser: Chooser, aim: Aim) -> Generated:
    """Raises Reject if these decisions lead to no valid case."""
    policy = draw_policy(chooser, aim)
    program = Program(chooser, policy, aim.ops or chooser.pick(_SIZES))
    owner = Owner("Model")
    owner.instance.train(program.uses("training"))
    scope = Scope(program, owner)
    with sandbox.isolated(), torch.set_grad_enabled(not program.uses("no-grad")):
        _write_body(scope)
        outputs.write_return(scope)
        signature = draw_signature(program)
        model = printer.module_class(owner, printer.function("forward", scope, signature.parameters()))
        calls = rehearse(program, model, draw_calls(program, signature))
    options = _options(program, signature, calls)
    source = printer.case_file(options, [*program.definitions, model, _calls_function(calls)])
    return Generated(source, tuple(program.operators), tuple(sorted(set(program.features))))


def _write_body(scope: Scope) -> None:
    program, chooser = scope.program, scope.chooser
    aim = program.policy.aim
    for name in chooser.shuffled(aim.enable):
        _write_enabled(scope, name)

    def one_more() -> bool:
        if program.operators and not aim.ops and not chooser.goes_on():
            return False
        statements.write_any(scope)
        return True

    while program.remaining and chooser.unit(one_more):
        pass


def _write_enabled(scope: Scope, name: str) -> None:
    """The program grows to hold it. Where the aim fixes the size or the operators, it may be left out."""
    program, aim = scope.program, scope.program.policy.aim
    size = program.size
    if not aim.ops:
        program.size = len(program.operators) + _ROOM_FOR_A_FEATURE
    written = scope.journal.attempt(functools.partial(_write_named, scope, name), _TRIES)
    require(written or aim.ops or aim.only_ops)
    program.size = max(size, len(program.operators))


def _write_named(scope: Scope, name: str) -> None:
    if name in basics.SUBSCRIPTS:
        basics.SUBSCRIPTS[name](scope)
    elif name not in FEATURES:
        rows = scope.program.policy.rows_named((name,))
        require(rows)
        basics.use_row(scope, scope.chooser.pick(rows[0]))
    elif FEATURES[name].build:
        statements.write(scope, FEATURES[name])


def _options(program: Program, signature: Signature, calls: list[Call]) -> list[str]:
    lines = [f"{flag} = True" for name, flag in _FLAGS.items() if name in program.features]
    if len(calls) > 1:
        program.uses("later-calls")
    if any(call.occasion.batch != BATCH for call in calls) and program.uses("new-sizes"):
        marked = ", ".join(f'"{each.name}": [0]' for each in signature.inputs if each.batched)
        if program.uses("dynamic-dims"):
            lines.append(f"DYNAMIC_DIMS = {{{marked}}}")
    return lines


def _calls_function(calls: list[Call]) -> str:
    if len(calls) == 1 and not calls[0].kwargs:
        return printer.returning_list("get_inputs", calls[0].args)
    return printer.returning_list("get_calls", [call.source() for call in calls])
