"""What PyTorch's users call the part that is at fault, and which project takes its bug reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

PYTORCH, EXECUTORCH, XLA = "pytorch/pytorch", "pytorch/executorch", "pytorch/xla"
ONNXSCRIPT, ONNXRUNTIME, TORCHAO = "microsoft/onnxscript", "microsoft/onnxruntime", "pytorch/ao"


@dataclass(frozen=True)
class Component:
    name: str
    # Its repository on GitHub. None for a plug-in's stage.
    project: str | None = PYTORCH
    is_maintained: bool = True


def _frozen(name: str, project: str = PYTORCH) -> Component:
    return Component(name, project, is_maintained=False)


# By the start of the culprit. Entries are listed where there is no torch, so the stages cannot be asked.
_COMPONENTS: dict[tuple[str, ...], Component] = {
    ("compile",): Component("torch.compile"),
    ("compile", "dynamo"): Component("Dynamo"),
    ("compile", "aot_autograd"): Component("AOTAutograd"),
    ("compile", "decomposition"): Component("Inductor's decompositions"),
    ("compile", "partitioner"): Component("AOTAutograd's partitioner"),
    ("compile", "inductor"): Component("Inductor"),
    ("aoti",): Component("AOTInductor"),
    ("export",): Component("torch.export"),
    ("export-strict",): Component("torch.export(strict=True)"),
    ("export+save",): Component("torch.export.save and load"),
    ("export+export",): Component("torch.export of an exported module"),
    ("unflatten",): Component("torch.export.unflatten"),
    ("decompose",): Component("run_decompositions"),
    ("quantize",): Component("pt2e quantization", TORCHAO),
    ("onnx",): Component("ONNX export"),
    ("onnx", "translation"): Component("ONNX export", ONNXSCRIPT),
    ("onnx", "onnxscript optimizer"): Component("onnxscript's optimizer", ONNXSCRIPT),
    ("onnx", "onnxruntime optimizer"): Component("ONNX Runtime's optimizer", ONNXRUNTIME),
    ("onnx", "onnxruntime kernel"): Component("ONNX Runtime", ONNXRUNTIME),
    ("executorch",): Component("ExecuTorch", EXECUTORCH),
    ("xnnpack",): Component("XNNPACK delegate", EXECUTORCH),
    ("onnx-legacy",): _frozen("ONNX export (dynamo=False)"),
    ("convert",): _frozen("TS2EPConverter"),
    ("trace",): _frozen("torch.jit.trace"),
    ("script",): _frozen("torch.jit.script"),
    ("freeze",): _frozen("torch.jit.freeze"),
    ("save",): _frozen("torch.jit.save and load"),
    ("optimize",): _frozen("optimize_for_inference"),
    ("mobile",): _frozen("optimize_for_mobile"),
    ("nnc",): _frozen("NNC fuser"),
    ("onednn",): _frozen("oneDNN fuser"),
    ("lite",): _frozen("Lite interpreter"),
    ("flatbuffer",): _frozen("Lite interpreter (flatbuffer)"),
    ("backport",): _frozen("Lite interpreter (backport)"),
    **{(stage,): _frozen("XLA", XLA) for stage in ("xla", "xla-stock", "no-fallback", "no-recompile")},
}


def component(culprit: Sequence[str]) -> Component:
    known = _COMPONENTS.get(tuple(culprit[:2])) or _COMPONENTS.get((culprit[0],))
    return known or Component(culprit[0], project=None)
