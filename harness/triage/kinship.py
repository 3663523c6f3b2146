"""Which operators and kinds of data share their code in torch and its backends, and so their bugs."""

from __future__ import annotations

import re
from collections.abc import Iterable

from torchtrip.harness.identity.signature import Cause
from torchtrip.harness.reducer import operators_of

# The first of each stands for the others.
_FAMILIES = (
    "elu celu selu",
    "max min",
    "amax amin",
    "argmax argmin",
    "maximum minimum",
    "cummax cummin",
    "lt le gt ge",
    "size numel",
    "max_pool adaptive_max_pool",
    "dropout alpha_dropout feature_alpha_dropout",
    "avg_pool lp_pool",
    "batch_norm instance_norm",
    "multihead_attention transformer_encoder_layer transformer_decoder_layer transformer_encoder",
    "bitwise_and bitwise_or bitwise_xor",
    "data:nan data:inf py:nan-scalar py:inf-scalar",
    "data:uint16 data:uint32 data:uint64",
)
_ANGLES = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_NORMS = "normalize norm vector_norm"
# These are one only in a cause that also has the given need.
_FAMILIES_WITH = (
    # A write to a subscript is a write to a view.
    ("py:in-place", "py:view setitem getitem"),
    # Compilers that know only `+=`, `-=`, `*=`, `/=` and `%=` treat the other augmented assignments alike.
    ("py:in-place", "pow bitwise_and bitwise_left_shift bitwise_right_shift"),
    # They lose a NaN in one instruction.
    ("data:nan", "max amax maximum clamp hardtanh relu6 max_pool scatter_reduce " + _NORMS),
    # A layer has as its mode what the function is told.
    ("dropout", "dropout option:training"),
    # They hand the next layer a result in one layout.
    ("linear", "conv conv_transpose"),
    # They order a NaN by its sign.
    ("data:nan", "sort argsort msort topk kthvalue"),
    # What knows only some of Python's operators on sizes lacks both shifts.
    ("py:scalar-arithmetic", "bitwise_left_shift bitwise_right_shift"),
    # They take their epsilon in one type.
    ("data:float64", "batch_norm layer_norm group_norm"),
    # They promote their operand to float in one step.
    ("data:bool", "exp expm1 log log1p log2 log10 sqrt rsqrt reciprocal sigmoid erf erfc erfinv " + _ANGLES),
)
# Backends pack the weights of these in one way.
_WEIGHTED = {"linear", "addmm", "conv", "conv_transpose", "rnn_cell", "gru_cell", "lstm_cell"}


def _joined(needs: set[str], families: Iterable[str]) -> set[str]:
    heads = {member: family.split()[0] for family in families for member in family.split()}
    return {heads.get(need, need) for need in needs}


def merged(cause: Cause) -> set[str]:
    stems = (
        need if ":" in need else re.sub(r"^linalg_|_copy$|[123]d(_with_indices)?$", "", need)
        for need in cause
    )
    needs = _joined(set(stems), _FAMILIES)
    needs = _joined(needs, (family for need, family in _FAMILIES_WITH if need in needs))
    operators = set(operators_of(needs))
    if len(operators) > 1 and operators & _WEIGHTED:
        # A layer holds its weights itself, where its function has to be given them.
        return needs - {"py:parameter", "py:buffer"}
    if len(operators) == 1 and operators <= _WEIGHTED and needs != operators:
        return needs - operators | {"weighted layer"}
    return needs
