"""Writes one whole case from a chooser's decisions."""

from __future__ import annotations

import dataclasses
import functools

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser, StatementChooser
from torchtrip.generators.base.feature import FEATURES
from torchtrip.generators.base.generated import Generated, Tape
from torchtrip.generators.base.journal import require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.emit import statements
from torchtrip.generators.features import basics, outputs, training
from torchtrip.generators.program import compiler_settings, graph_breaks, printer
from torchtrip.generators.program.policy import BATCH, draw_policy
from torchtrip.generators.program.program import Owner, Program
from torchtrip.generators.program.scope import Scope
from torchtrip.generators.program.signature import Call, Signature, draw_calls, draw_signature
from torchtrip.generators.program.validation import run_finished_model

# Mostly small: a bug needs few operators, and in a large program the first one hides the others.
_SIZES = (2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 8, 10, 12, 16)
_TRIES = 30
_ROOM_FOR_A_FEATURE = 6
_FLAGS = {"training": "TRAINING", "no-grad": "NO_GRAD"}


def write_from(tape: Tape) -> Generated:
    """Statements beyond those of the tape get seeds of their own. Raises Reject."""
    chooser = StatementChooser(tape.seed, tape.statements)
    case = write_case(chooser, tape.options)
    return dataclasses.replace(case, tape=dataclasses.replace(tape, statements=tuple(chooser.statements)))


def write_case(chooser: Chooser, options: GeneratorOptions) -> Generated:
    """Raises Reject if these decisions lead to no valid case."""
    policy = draw_policy(chooser, options)
    program = Program(chooser, policy, options.ops or chooser.pick(_SIZES))
    owner = Owner("Model")
    owner.instance.train(program.uses("training"))
    scope = Scope(program, owner)
    with sandbox.isolated(), torch.set_grad_enabled(not program.uses("no-grad")):
        _write_body(scope)
        scope.journal.attempt(functools.partial(training.write_loss, scope), 3)
        outputs.write_return(scope)
        signature = draw_signature(program)
        model = printer.module_class(owner, printer.function("forward", scope, signature.parameters()))
        calls = run_finished_model(program, model, draw_calls(program, signature))
    settings = _settings(program, signature, calls)
    definitions = graph_breaks.inserted(program, model)
    if program.before_call or program.has_outside_state:
        # Only in a file with this hook does each model get globals and class attributes of its own.
        definitions.append(printer.hook(program.before_call))
    source = printer.case_file(settings, [*definitions, _calls_function(calls, program.shared)])
    if program.uses("compiler-settings"):
        has_leaves = "gradients" in program.features or any(True for _ in owner.instance.parameters())
        trains = has_leaves and "no-grad" not in program.features
        source = compiler_settings.added(source, compiler_settings.draw(chooser, policy.target.path, trains))
    return Generated(source, tuple(program.operators), tuple(sorted(set(program.features))))


def _write_body(scope: Scope) -> None:
    program, chooser = scope.program, scope.chooser
    options = program.policy.options
    for name in (*program.policy.first, *chooser.shuffled(options.enable)):
        _write_enabled(scope, name)

    def one_more() -> bool:
        if program.operators and not options.ops and not chooser.goes_on():
            return False
        statements.write_any(scope)
        return True

    while program.remaining and chooser.unit(one_more):
        pass


def _write_enabled(scope: Scope, name: str) -> None:
    """The program grows to hold it. Where the options fix the size or the operators, it may be left out."""
    program, options = scope.program, scope.program.policy.options
    size = program.size
    if not options.ops:
        program.size = len(program.operators) + _ROOM_FOR_A_FEATURE
    written = scope.journal.attempt(functools.partial(_write_named, scope, name), _TRIES)
    require(written or options.ops or options.only_ops)
    program.size = max(size, len(program.operators))


def _write_named(scope: Scope, name: str) -> None:
    if name in basics.SUBSCRIPTS:
        basics.SUBSCRIPTS[name](scope)
    elif name not in FEATURES:
        templates = scope.program.policy.templates_named((name,))
        require(templates)
        basics.use_template(scope, scope.chooser.pick(templates[0]))
    elif FEATURES[name].build:
        statements.write(scope, FEATURES[name])


def _settings(program: Program, signature: Signature, calls: list[Call]) -> list[str]:
    lines = [f"{flag} = True" for name, flag in _FLAGS.items() if name in program.features]
    if len(calls) > 1:
        program.uses("later-calls")
    if any(call.setup.batch != BATCH for call in calls) and program.uses("new-sizes"):
        marked = ", ".join(f'"{each.name}": [0]' for each in signature.inputs if each.batched)
        if program.uses("dynamic-dims"):
            lines.append(f"DYNAMIC_DIMS = {{{marked}}}")
    return lines


def _calls_function(calls: list[Call], shared: list[str]) -> str:
    if len(calls) == 1 and not calls[0].kwargs:
        return printer.returning_list("get_inputs", calls[0].args, shared)
    return printer.returning_list("get_calls", [call.source() for call in calls], shared)
