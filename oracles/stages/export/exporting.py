"""What `export` and `export-strict` share: the call, and the changes that a model may need first."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch, speed_patches
from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import contexts, source, warm
from torchtrip.oracles.stages.export import data_dependence, dynamic, family, guards
from torchtrip.oracles.stages.export.family import NO_TENSOR_OUTPUT
from torchtrip.oracles.stages.source import lines
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Rule, Stage

TENSOR_ATTRIBUTE = Rule(
    "export-new-attribute",
    "forward stores a tensor in a plain attribute, which export cannot keep; register it as a buffer",
)


RULES = (
    *guards.RULES,
    NO_TENSOR_OUTPUT,
    data_dependence.RULE,
    Rule(
        "export-input-type",
        "export takes only tensors, plain values and containers; register other classes with pytree",
        r"Unsupported input type <class|It looks like one of the inputs with type .* is not supported",
    ),
    TENSOR_ATTRIBUTE,
    Rule(
        "export-dimension-specialized",
        "the model pins or bounds a dimension that was to be dynamic, and this torch cannot infer that",
        r"Constraints violated \(size_",
    ),
)


def stage(name: str, strict: bool, rules: Sequence[Rule] = (), **fields: Any) -> Stage:
    return family.stage(
        name,
        MODULE,
        code=functools.partial(_code, strict=strict),
        settings=settings,
        rules=(*RULES, *rules),
        loses=family.NOT_RECORDED,
        imports=compat_export.EXPORT_IMPORTS,
        guard=guards.guarded,
        savings=(speed_patches.keep_export_tables,),
        warm_up=lambda options: warm.exported(strict),
        assumption=guards.unguarded_assumption,
        groups=dict.fromkeys(("default", "export-all", "maintained"), name),
        **fields,
    )


def _code(capture: Capture, strict: bool) -> str:
    return around_export(capture, strict, functools.partial(export_call, capture, strict))


def around_export(capture: Capture, strict: bool, call: Callable[[bool], str]) -> str:
    """`call` writes the line that exports. It is told whether there is a `dynamic_shapes`."""
    if capture.flat and source.returns_no_tensor(capture):
        raise NO_TENSOR_OUTPUT.refusal()
    shapes = dynamic.shapes_code(capture)
    # It reads its mask's values to choose that path. This switch is the way to export it.
    has_encoder = any(
        isinstance(part, torch.nn.TransformerEncoder) for part in capture.artifacts[0].modules()
    )
    return lines(
        _adapter(capture, strict),
        shapes,
        has_encoder and "torch.backends.mha.set_fastpath_enabled(False)",
        call(bool(shapes)),
        has_encoder and "torch.backends.mha.set_fastpath_enabled(True)",
    )


def export_call(capture: Capture, strict: bool, is_dynamic: bool) -> str:
    arguments = "model, args, kwargs" if capture.calls[capture.example_index].kwargs else "model, args"
    if is_dynamic:
        arguments += ", dynamic_shapes=dynamic_shapes"
    return f"model = torch.export.export({arguments}, strict={strict})"


def export_again(capture: Capture) -> str:
    """For a module that was made from an export, and so takes the same arguments and dynamic shapes."""
    return export_call(capture, strict=False, is_dynamic=bool(dynamic.dynamic_axes(capture)))


def _adapter(capture: Capture, strict: bool) -> str:
    keeps_output = _keeps_output(capture)
    if not _needs_outer_module(capture, strict):
        return "" if keeps_output else source.tensors_hook(capture)
    capture.flat = capture.flat or not keeps_output
    return _outer_module(capture, tensors_only=not keeps_output)


def _needs_outer_module(capture: Capture, strict: bool) -> bool:
    model = capture.artifacts[0]
    # It renews its list of weights as it runs, which export allows only in a submodule.
    if isinstance(model, torch.nn.RNNBase):
        return True
    # Export takes dynamic shapes in no form once a keyword lands in **kwargs.
    named = inspect.signature(model.forward).parameters
    if set(capture.calls[capture.example_index].kwargs) - set(named) and dynamic.dynamic_axes(capture):
        return True
    # Strict export takes no hook on the outermost module.
    return strict and not _keeps_output(capture)


def _outer_module(capture: Capture, tensors_only: bool) -> str:
    """A module around the model, with a parameter for each argument of the example."""
    call, signature = capture.calls[capture.example_index], inspect.signature(capture.artifacts[0].forward)
    positional = [
        f"*{name}" if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL else name
        for name in signature.bind_partial(*call.args).arguments
    ]
    keywords = [name for name in signature.parameters if name in call.kwargs]
    keywords += [name for name in call.kwargs if name not in keywords]
    declared, passed = [*positional, *keywords], [*positional, *(f"{name}={name}" for name in keywords)]
    return (
        "class Outer(torch.nn.Module):\n"
        f"    def forward({', '.join(['self', *declared])}):\n"
        f"        output = self.inner({', '.join(passed)})\n"
        f"        return {source.output_tensors(capture) if tensors_only else 'output'}\n"
        "inner, model = model, Outer()\n"
        "model.inner = inner"
    )


def _keeps_output(capture: Capture) -> bool:
    """Export takes containers of tensors and plain values. The formats behind it keep only the tensors."""
    nodes = source.example_output(capture)
    if any(
        isinstance(node, trees.Branch) and node.kind in ("object", "opaque", "iterator") for node in nodes
    ):
        return False
    return not capture.flat or all(isinstance(node, torch.Tensor | trees.Branch) for node in nodes)


@contextlib.contextmanager
def settings() -> Iterator[None]:
    fastpath = torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled
    with contexts.restoring(fastpath), compat_export.size_guards_in_python():
        yield


def error_of(capture: Capture, strict: bool, static: bool = False) -> Exception | None:
    """Export a fresh model again, to see what an error depends on. `static` fixes every size."""
    case, model, example = capture.case, capture.case.model(), capture.example()
    if static:
        case = dataclasses.replace(case, calls=lambda: [capture.example()], dynamic_dims={})
    eager = capture.eager[capture.example_index :] if static else capture.eager
    index = 0 if static else capture.example_index
    again = Capture(case, capture.stages, eager, index, [model], capture.flat)
    names = {**capture.names, "model": model, "args": example.args, "kwargs": example.kwargs}
    try:
        again.run(_code(again, strict), names)
    except Exception as error:
        return error
    return None


def refuse_the_models_data_dependence(
    error: Exception, capture: Capture, ran_the_model: bool = False
) -> None:
    """Only an export that runs the model's own code shows whose line it was."""
    if data_dependence.is_reported_by(error):
        direct = error if ran_the_model else error_of(capture, strict=False)
        if direct and data_dependence.is_reported_by(direct) and data_dependence.is_the_models(direct):
            raise data_dependence.RULE.refusal(error_text.describe(error).line[:200]) from error


def refuse_the_models_own(error: Exception, capture: Capture, ran_the_model: bool = True) -> None:
    _refuse_the_models_attributes(error, capture)
    refuse_the_models_data_dependence(error, capture, ran_the_model)


def _refuse_the_models_attributes(error: Exception, capture: Capture) -> None:
    """Export says the same of buffers, and of what torch's layers keep for themselves. Those are bugs."""
    text = str(error)
    written = re.findall(r"^Mutating module attribute (\S+) during export", text)
    if "Such attributes must be registered as buffers" in text:
        written = [name.rpartition(".")[2] for name in re.findall(r"\bself\.([\w.]*\w)", text)]
    buffers = {
        name.rpartition(".")[2] for name, _ in capture.artifacts[0].named_buffers(remove_duplicate=False)
    }
    if own := [name for name in written if name not in buffers | dispatch.module_internals()]:
        raise TENSOR_ATTRIBUTE.refusal(", ".join(own)) from error
