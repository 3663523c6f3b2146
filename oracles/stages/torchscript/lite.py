"""`lite`, `flatbuffer` and `backport`: the lite interpreter, from each of its formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchtrip.oracles.stages import source
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.stages.torchscript import family, module_info
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Aspect, Rule, Stage, Unloadable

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


def _stage(name: str, saving: Callable[[Capture], str], **fields: Any) -> Stage:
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


_DEFAULT = ("script+lite", "trace+mobile+lite", "script+mobile+lite")


def _saving(capture: Capture) -> str:
    options = "_save_mobile_debug_info=True" if capture.auditing else ""
    return f"data = model._save_to_buffer_for_lite_interpreter({options})"


def _audit(loaded: Any, capture: Capture) -> None:
    """Saves the module again, with debug information. It has not run, so both files start from one state."""
    plain: dict[str, Any] = {name: capture.names.get(name) for name in LITE.running.saves}
    annotated: dict[str, Any] = {"model": capture.artifacts[-2]}
    capture.auditing = True
    with family.saving(capture, Phase.CONVERT):
        capture.run(LITE.code, annotated)
        for names in (plain, annotated):
            try:
                capture.run(LITE.load_code, names)
            except Exception as error:
                raise Unloadable from error
            capture.run(capture.runner_source(), names)
    module_info.check_operators(annotated["data"], capture)
    module_info.check_runs(plain["model"], annotated["model"], capture)


LITE = _stage(
    "lite",
    _saving,
    audit=_audit,
    saves=("data", "defaults"),
    simpler="save",
    groups={"default": _DEFAULT, "mobile-all": ("trace+lite", *_DEFAULT)},
)


FLATBUFFER = _stage(
    "flatbuffer",
    lambda capture: "data = model._save_to_buffer_for_lite_interpreter(_use_flatbuffer=True)",
    simpler=("save", "lite"),
    groups={"mobile-all": "script+flatbuffer"},
)


# The oldest version that torch can write. Getting there takes every step of the backport.
_OLDEST_BYTECODE = 4
_BACKPORTING = f"""import io
import torch.jit.mobile
data = model._save_to_buffer_for_lite_interpreter()
data = torch.jit.mobile._backport_for_mobile_to_buffer(io.BytesIO(data), {_OLDEST_BYTECODE})"""

BACKPORT = _stage(
    "backport",
    lambda capture: _BACKPORTING,
    simpler=("save", "lite"),
    groups={"mobile-all": "script+backport"},
)
