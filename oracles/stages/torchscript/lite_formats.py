"""What the lite interpreter's formats share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.torchscript import family
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

_LOADING = """import io
import torch.jit.mobile
model = torch.jit.mobile._load_for_lite_interpreter(io.BytesIO(data))"""
_RULES = (
    family.PYTHON_CALL,
    family.SAVE_OPTIMIZED,
    Rule(
        "lite-instruction",
        "the lite interpreter has no instructions for with blocks, forks or interface calls",
        r"(ENTER|EXIT|FORK|WAIT|INTERFACE_CALL|AWAITABLE) is not supported in mobile module",
    ),
    Rule(
        "lite-class",
        "the lite interpreter has no classes of the user's own",
        r"__torch__ types other than custom c\+\+ classes|Workaround: instead of using arbitrary class type",
    ),
    Rule(
        "lite-container-of-objects",
        "the lite interpreter has no lists or dicts of objects",
        r"Retur(n|in)ing a list or dictionary with pytorch class type is not supported in mobile module",
    ),
)


def stage(name: str, saving: Callable[[Capture], str], **fields: Any) -> Stage:
    """`saving` writes the lines that leave the file in `data`."""

    def code(capture: Capture) -> str:
        defaults = "defaults = {a.name: a.default_value for a in model.forward.schema.arguments[1:]}"
        return lines(source.has_keywords(capture) and defaults, saving(capture))

    return family.stage(
        name,
        gives="lite",
        code=code,
        load_code=_LOADING,
        runner_code=_by_position,
        watch=family.saving,
        rules=_RULES,
        loses={Aspect.GRADIENT},
        tags=("lite", "save"),
        graph=None,
        **fields,
    )


def _by_position(capture: Capture) -> str:
    """A lite module takes no keywords."""
    if not source.has_keywords(capture):
        return ""
    return source.wrapper(
        capture,
        "lite",
        "for name, default in list(defaults.items())[len(args) :]:",
        "    args += (kwargs.pop(name, default),) if kwargs else ()",
        "return lite(*args, **kwargs)",
    )
