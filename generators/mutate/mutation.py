"""Chooses the changes that make a new case of a seed."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence

from torchtrip.generators.assembly import write_from
from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser, Table
from torchtrip.generators.base.generated import Generated, Tape
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.mutate import arguments, inputs, statements
from torchtrip.generators.mutate.draft import Draft
from torchtrip.generators.program.target import Target

_Mutator = Callable[[Draft, Draft], None]
# Each with its weight, and the tags of the targets that it does not suit.
_MUTATORS: tuple[tuple[_Mutator, float, str], ...] = (
    (arguments.change_argument, 5, ""),
    (arguments.pass_literal, 1.5, "export static"),
    (inputs.change_size, 4, ""),
    (inputs.change_dtype, 2, "float32"),
    (inputs.change_layout, 1.5, "float32 few-operators"),
    (inputs.change_weight_layout, 1, "float32 few-operators"),
    (inputs.add_gradients, 1.5, "static without:gradients"),
    (inputs.add_call_of_another_size, 0.5, ""),
    (statements.return_intermediate, 1.5, ""),
    (statements.insert_statement, 1.5, ""),
    (statements.drop_statement, 0.5, ""),
    (statements.splice, 2, ""),
    (statements.switch_mode, 0.5, "static without:gradients"),
)
# These leave what was there as it was, and add little to the cost, so each case gets several.
_ADDITIONS = (*[arguments.add_variant] * 3, inputs.add_boundary_call)
_MOST_CHANGES, _TRIES = 2, 8
_TAPE_ODDS = 0.3
# Most of a seed has nothing to do with one change. A part that still runs it is a better parent.
_NARROWING_ODDS = 0.6


def mutated(
    parent: Generated, donor: Generated, chooser: Chooser, target: Target, is_aimed: bool = False
) -> Generated:
    """Raises Reject if eager does not take the parent, or any change of it."""
    if parent.tape and parent.tape.statements and chooser.chance(_TAPE_ODDS):
        case = write_from(_retaped(parent.tape, donor.tape or parent.tape, chooser))
        require(case.source != parent.source)
        return case
    source = parent.source
    if is_aimed and chooser.chance(_NARROWING_ODDS):
        with contextlib.suppress(Reject), sandbox.isolated():
            statements.keep_some_results(draft := Draft(source, chooser), draft)
            draft.nans()
            source = draft.source
    source = changed(source, donor.source, chooser, target, _ADDITIONS)
    return Generated(source, parent.operators, parent.features)


def changed(
    source: str, donor: str, chooser: Chooser, target: Target, additions: Sequence[_Mutator] = ()
) -> str:
    table = Table(
        (each, weight) for each, weight, never in _MUTATORS if target.tags.isdisjoint(never.split())
    )
    with sandbox.isolated():
        draft = Draft(source, chooser)
        source, nans = draft.source, draft.nans()
        # A parent that looks ill-formed may only have met a wrong fake kernel.
        is_exempt = draft.is_ill_formed()

        def once(source: str, table: Table[_Mutator]) -> str:
            for _ in range(_TRIES):
                # A change to a part that is no ordinary expression gives text that does not parse.
                with contextlib.suppress(Reject, SyntaxError):
                    chooser.weighted(table)(draft := Draft(source, chooser), Draft(donor, chooser))
                    # This comes first, since an ill-formed call can corrupt the heap.
                    require((is_exempt or not draft.is_ill_formed()) and draft.nans() <= nans)
                    return draft.source
            return source

        for _ in range(chooser.between(1, _MOST_CHANGES)):
            source = once(source, table)
        for addition in additions:
            source = once(source, Table([(addition, 1)]))
    require(source != draft.source)
    return source


def _retaped(tape: Tape, other: Tape, chooser: Chooser) -> Tape:
    """One statement is written anew, inserted or dropped, or the rest are the other program's."""
    own, at, new = tape.statements, chooser.below(len(tape.statements)), chooser.below(2**32)
    tails = (new, *own[at + 1 :]), (new, *own[at:]), own[at + 1 :], other.statements[at:]
    return dataclasses.replace(tape, statements=(*own[:at], *chooser.pick(tails)))
