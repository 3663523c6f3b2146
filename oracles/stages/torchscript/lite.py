"""`lite`: the lite interpreter, from a zip file, with a check of its debug information."""

from __future__ import annotations

from typing import Any

from torchtrip.oracles.stages.torchscript import family, lite_formats, module_info
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Unloadable

_DEFAULT = ("script+lite", "trace+mobile+lite", "script+mobile+lite")


def _saving(capture: Capture) -> str:
    options = "_save_mobile_debug_info=True" * capture.auditing
    return f"data = model._save_to_buffer_for_lite_interpreter({options})"


def _audit(loaded: Any, capture: Capture) -> None:
    """Saves the module again, with debug information. It has not run, so both files start from one state."""
    plain: dict[str, Any] = {name: capture.names.get(name) for name in STAGE.saves}
    annotated: dict[str, Any] = {"model": capture.artifacts[-2]}
    capture.auditing = True
    with family.saving(capture, Phase.CONVERT):
        capture.run(STAGE.code, annotated)
        for names in (plain, annotated):
            try:
                capture.run(STAGE.load_code, names)
            except Exception as error:
                raise Unloadable from error
            capture.run(capture.runner_source(), names)
    module_info.check_operators(annotated["data"], capture)
    module_info.check_runs(plain["model"], annotated["model"], capture)


STAGE = lite_formats.stage(
    "lite",
    _saving,
    audit=_audit,
    saves=("data", "defaults"),
    simpler="save",
    groups={"default": _DEFAULT, "mobile-all": ("trace+lite", *_DEFAULT)},
)
