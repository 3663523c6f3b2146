"""Which operators and kinds of data share their code in torch and its backends, and so their bugs."""

from __future__ import annotations

import re

from torchtrip.harness.signature import Cause

# The first of each stands for the others.
_FAMILIES = (
    "elu celu selu",
    "max min",
    "amax amin",
    "argmax argmin",
    "maximum minimum",
    "cummax cummin",
    "lt le gt ge",
    "batch_norm instance_norm",
    "bitwise_and bitwise_or bitwise_xor",
    "data:nan data:inf",
    "data:uint16 data:uint32 data:uint64",
    # A write to a subscript is a write to a view.
    "py:view setitem",
)
_HEADS = {member: family.split()[0] for family in _FAMILIES for member in family.split()}
# Backends pack the weights of these in one way.
_WEIGHTED = {"linear", "conv", "conv_transpose", "rnn_cell", "gru_cell", "lstm_cell"}


def merged(cause: Cause) -> set[str]:
    stems = (need if ":" in need else re.sub(r"^linalg_|_copy$|[123]d$", "", need) for need in cause)
    needs = {_HEADS.get(stem, stem) for stem in stems}
    operators = {need for need in needs if ":" not in need}
    if len(operators) == 1 and operators <= _WEIGHTED and needs != operators:
        return needs - operators | {"weighted layer"}
    return needs
