"""`convert`: TS2EPConverter, which turns a TorchScript module into an exported program."""

from __future__ import annotations

import inspect

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages import contexts, source
from torchtrip.oracles.stages.export import data_dependence, exporting, family, guards
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Rule

DYNAMIC_LOOP = Rule(
    "convert-dynamic-loop",
    "the converter unrolls loops, and so takes only those whose count is a constant",
    r"prim::Loop currently cannot run with dynamic value of",
)


# The converted program takes every argument, and by position.
_POSITIONAL = """defaults = {a.name: a.default_value for a in model.forward.schema.arguments[1:]}
def positional(args, kwargs):
    return (*args, *(kwargs.get(name, defaults[name]) for name in list(defaults)[len(args) :]))"""


def _is_plain(capture: Capture) -> bool:
    count = len(inspect.signature(capture.artifacts[0].forward).parameters)
    return all(len(call.args) == count and not call.kwargs for call in capture.calls)


def _code(capture: Capture) -> str:
    inputs = "args" if _is_plain(capture) else "positional(args, kwargs)"
    return lines(
        f"from {compat_export.CONVERTER} import TS2EPConverter",
        not _is_plain(capture) and _POSITIONAL,
        f"model = TS2EPConverter(model, {inputs}).convert()",
    )


STAGE = family.stage(
    "convert",
    "torchscript",
    code=_code,
    watch=contexts.on_conversion_error(exporting.refuse_the_models_data_dependence),
    probe=compat_export.why_no_converter,
    rules=(*guards.RULES, data_dependence.RULE, DYNAMIC_LOOP),
    loses=family.NOT_RECORDED | family.DECOMPOSED,
    imports=(*compat_export.EXPORT_IMPORTS, compat_export.CONVERTER),
    guard=guards.guarded,
    assumption=guards.unguarded_assumption,
    calling_code=lambda capture: (
        ""
        if _is_plain(capture)
        else source.wrapper(capture, "converted", "return converted(*positional(args, kwargs))")
    ),
    tags=("static", "stateless"),
    own_cases=True,
    groups={"export-all": "script+convert"},
)
