"""`onnx`: torch.onnx.export of an exported program, run on onnxruntime."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from torchtrip.oracles.stages import source, warm
from torchtrip.oracles.stages.export.family import EXPORTED
from torchtrip.oracles.stages.onnx import evaluator, family, internals
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import OPERATOR, Experiment, needed
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.stage import Rule

_NO_TRANSLATION = Rule(
    "onnx-no-translation",
    "the exporter has no ONNX translation of this operator, or of these arguments, and says so",
    r"(?m)^DispatchError: ",
)
_BEFORE_TRANSLATION = re.compile("Failed to decompose the FX graph")
_FEEDING = "feed = {node.name: x for node, x in zip(session.get_inputs(), inputs, strict=True)}"


def _code(capture: Capture) -> str:
    chosen = source.keywords(
        opset_version=capture.options.get("opset"), optimize=capture.options.get("optimize")
    )
    exporting = f"model = torch.onnx.export(model, dynamo=True, verbose=False{chosen})"
    return f"{exporting}\nmodel = model.model_proto.SerializeToString()"


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    if phase is Phase.LOAD:
        family.require_opset(capture)
    try:
        yield
    except Exception as error:
        root = error_text.describe(error)
        # A translation refuses by one of these. An assertion with no message is an accident.
        is_deliberate = root.type == "NotImplementedError" or (
            root.type == "AssertionError" and root.headline
        )
        if is_deliberate and (root.frame or "").startswith("onnxscript.function_libs."):
            raise _NO_TRANSLATION.refusal(root.line[:200]) from error
        raise


def _culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    if fails(level="none") is False:
        yield from family.in_the_runtime(fails)
    elif fails(level="none", optimize=False) is False:
        rules = internals.rewrite_rules()
        found = needed(functools.partial(fails, level="none"), internals.without_rewrite_rules, rules)
        # If onnxruntime's own folding of constants ends alike, folding only shows what was written.
        is_uncovered = found is None and fails(level="basic", optimize=False)
        yield from ("translation", OPERATOR) if is_uncovered else ("onnxscript optimizer", *(found or ()))
    else:
        yield from (_step_of_the_export(fails), OPERATOR)


def _step_of_the_export(fails: Experiment) -> str:
    unpromoted, raised = internals.without_type_promotion, family.errors(fails, optimize=False)
    if any(map(_BEFORE_TRANSLATION.search, raised)):
        stays = any(map(_BEFORE_TRANSLATION.search, family.errors(fails, unpromoted(), optimize=False)))
        return "decomposition" if stays else "type promotion"
    unoptimized = functools.partial(fails, level="none", optimize=False)
    stays_unpromoted = unoptimized(unpromoted())
    # onnxruntime may have no kernel for the dtype that promotion would have replaced.
    if stays_unpromoted is None and not raised:
        with evaluator.in_place_of_the_runtime():
            stays_unpromoted = unoptimized(unpromoted()) if unoptimized() else None
    if stays_unpromoted is False:
        return "type promotion"
    return family.in_the_file(fails, raised, optimize=False)


STAGE = family.stage(
    "onnx",
    EXPORTED,
    options={"optimize": bool},
    rules=(_NO_TRANSLATION,),
    code=_code,
    runner_code=lambda capture: family.running(capture, _FEEDING),
    watch=_watch,
    culprit=_culprit,
    tables=lambda options: internals.TABLES,
    decompose=internals.decomposed,
    savings=(internals.keep_registry,),
    warm_up=lambda options: torch.onnx.export(warm.exported(), dynamo=True, verbose=False),
    probe=internals.why_no_exporter,
    packages=("onnxscript", "onnxruntime"),
    imports=("onnx", "onnxscript", "torch.onnx"),
    simpler="decompose",
    tags=("foreign", "portable", "stateless"),
    own_cases=True,
    # Three projects each have their own version of every operator, and a case is cheap.
    weight=4,
    groups={"export-all": "export+onnx", "maintained": "export+onnx"},
)
