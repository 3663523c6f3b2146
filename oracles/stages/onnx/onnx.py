"""`onnx`: torch.onnx.export of the module or of an exported program, run on onnxruntime."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.compat import speed_patches
from torchtrip.oracles.stages import source, warm
from torchtrip.oracles.stages.export import decompose, exporting, guards
from torchtrip.oracles.stages.export.family import EXPORTED
from torchtrip.oracles.stages.onnx import evaluator, family, internals
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.experiment import OPERATOR, Experiment, needed
from torchtrip.oracles.types.mismatch import Phase
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Rule, Usual

_NO_TRANSLATION = Rule(
    "onnx-no-translation",
    "the exporter has no ONNX translation of this operator, or of these arguments, and says so",
    r"(?m)^DispatchError: ",
)
_WHILE_CAPTURING = re.compile("Failed to export the model with torch.export")
_BEFORE_TRANSLATION = re.compile("Failed to decompose the FX graph")
_FEEDING = "feed = {node.name: x for node, x in zip(session.get_inputs(), inputs, strict=True)}"


def _exporting(capture: Capture, inputs: str = "", saves: bool = True) -> str:
    chosen = source.keywords(
        opset_version=capture.options.get("opset"), optimize=capture.options.get("optimize")
    )
    call = f"torch.onnx.export(model{inputs}, dynamo=True, verbose=False{chosen})"
    if saves:
        return f"program = {call}\nmodel = program.model_proto.SerializeToString()"
    return f"model = {call}"


def _usual(code: Callable[..., str]) -> Usual:
    """The exporter's result runs itself, on a session with the default options."""
    fields = {"code": functools.partial(code, saves=False), "load_code": "", "runner_code": ""}
    return Usual(fields, fits=lambda capture: "level" not in capture.options)


def _module_code(capture: Capture, saves: bool = True) -> str:
    example = capture.calls[capture.example_index]
    if example.kwargs:
        inputs = ", args, kwargs=kwargs"
    else:
        # The exporter takes a dict at the end for the keywords.
        inputs = ", (*args, {})" if example.args and isinstance(example.args[-1], dict) else ", args"

    def call(is_dynamic: bool) -> str:
        return _exporting(capture, inputs + ", dynamic_shapes=dynamic_shapes" * is_dynamic, saves)

    return exporting.around_export(capture, False, call)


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


@contextlib.contextmanager
def _watch_module(capture: Capture, phase: Phase) -> Iterator[None]:
    try:
        with _watch(capture, phase):
            yield
    except Exception as error:
        # The exporter tries several ways to capture, and reports the first one's error as its cause.
        if phase is Phase.CONVERT and isinstance(error.__cause__, Exception):
            exporting.refuse_the_models_own(error.__cause__, capture, ran_the_model=False)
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


def _module_culprit(fails: Experiment, options: Mapping[str, Any]) -> Iterator[str]:
    """The exporter's own capture is at fault if the case passes once torch.export has captured it."""

    def exported_first(capture: Capture) -> str:
        call = functools.partial(exporting.export_call, capture, False)
        return source.lines(exporting.around_export(capture, False, call), _exporting(capture))

    yield from ("capture",) if fails(stage={"code": exported_first}) is False else _culprit(fails, options)


def _step_of_the_export(fails: Experiment) -> str:
    unpromoted, raised = internals.without_type_promotion, family.errors(fails, optimize=False)
    if any(map(_WHILE_CAPTURING.search, raised)):
        return "capture"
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


FROM_EXPORT = family.stage(
    "onnx",
    EXPORTED,
    options={"optimize": bool},
    rules=(_NO_TRANSLATION,),
    code=_exporting,
    usual=_usual(_exporting),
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
# As users call it. The exporter then captures with patches and settings of its own.
FROM_MODULE = FROM_EXPORT.changed(
    takes=MODULE,
    code=_module_code,
    usual=_usual(_module_code),
    rules=(*FROM_EXPORT.rules, *exporting.RULES, *decompose.STAGE.rules),
    imports=(*compat_export.EXPORT_IMPORTS, *FROM_EXPORT.setup.imports),
    settings=exporting.settings,
    watch=_watch_module,
    guard=lambda run, capture: guards.guarded(run, capture, capture.names["program"].exported_program),
    assumption=guards.unguarded_assumption,
    culprit=_module_culprit,
    simpler="export+onnx",
    savings=(speed_patches.keep_export_tables, internals.keep_registry),
    tags=("export", "static", *FROM_EXPORT.fuzzing.tags),
    weight=1,
    groups={"maintained": "onnx"},
)
