"""`export`, `export-strict` and `convert`, and the stages that keep an exported program one."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.eager import trees
from torchtrip.oracles.stages import adapters, capturing
from torchtrip.oracles.stages.export import dynamic, guards
from torchtrip.oracles.types.paths import MODULE
from torchtrip.oracles.types.stage import Aspect, Capture, Rule, Stage, Unloadable, Unsupported

EXPORTED = "exported"

NO_TENSOR_OUTPUT = Rule("no-tensor-output", "this format holds only tensors, and the model returns none")
DATA_DEPENDENT = Rule(
    "export-data-dependent",
    "Python code branches on a tensor's values or needs one as a number, which a graph cannot hold; "
    "use torch.cond, torch.where or torch._check",
    r"GuardOnDataDependentSymNode|Could not guard on data-dependent expression|DataDependentOutputException"
    r"|Could not extract specialized integer from data-dependent|Data-dependent branching"
    r"|Dynamic control flow is not supported",
)
TENSOR_ATTRIBUTE = Rule(
    "export-new-attribute",
    "forward stores a tensor in a plain attribute, which export cannot keep; register it as a buffer",
    r"Such attributes must be registered as buffers",
)
OVERLAPPING_WRITE = Rule(
    "decompose-overlapping-write",
    "functionalization bans writes to an unfold whose step is less than its size, and says so",
    r"While executing unfold, functionalization encountered a tensor being mutated that has internal overlap",
)
STRIDED_VIEW_CHAIN = Rule(
    "decompose-as-strided-chain",
    "functionalization bans a write through an as_strided of another view, and says so",
    r"encountered a mutation on a view chain of length \d+, where view \d+ was an as_strided\(\) call",
)
DYNAMIC_LOOP = Rule(
    "convert-dynamic-loop",
    "the converter unrolls loops, and so takes only those whose count is a constant",
    r"prim::Loop currently cannot run with dynamic value of",
)
_RULES = (
    *guards.RULES,
    NO_TENSOR_OUTPUT,
    DATA_DEPENDENT,
    Rule(
        "export-input-type",
        "export takes only tensors, plain values and containers; register other classes with pytree",
        r"Unsupported input type <class|It looks like one of the inputs with type .* is not supported",
    ),
    TENSOR_ATTRIBUTE,
    Rule(
        "export-sorted-tensors",
        "Dynamo sorts only by constants, and says so",
        r"Unsupported: sort with non-constant keys",
    ),
    Rule(
        "export-strict-graph-break",
        "Dynamo lists these as graph breaks: some Python functions of a dynamic size, and a strided out=",
        r"Unsupported: (Failed to trace builtin operator"
        r"|torch\.\* op returned non-Tensor.*built-in function"
        r"|Attempted to call op with non-contiguous `out=`)",
    ),
    Rule(
        "export-dimension-specialized",
        "the model pins or bounds a dimension that was to be dynamic, and this torch cannot infer that",
        r"Constraints violated \(size_",
    ),
)


def _export(model: torch.nn.Module, capture: Capture, strict: bool) -> Any:
    example = capture.example()
    shapes = dynamic.dynamic_shapes(capture.case, model, capture.example_index, capture.stages)
    output = capturing.example_output(capture)
    if capture.flat and output and not any(isinstance(node, torch.Tensor) for node in output):
        raise Unsupported(NO_TENSOR_OUTPUT)
    if _needs_outer_module(capture, strict):
        model = adapters.adapted(model, _adapter_code(capture, strict))
        capture.flat = capture.flat or not _keeps_output(capture)
    elif not _keeps_output(capture):
        capturing.return_tensors_only(model, capture)
    with _without_attention_fast_path(), compat_export.size_guards_in_python():
        try:
            return torch.export.export(
                model, example.args, example.kwargs, dynamic_shapes=shapes, strict=strict
            )
        except AssertionError as error:
            # Strict export says this of buffers too, and there it is a bug.
            written = re.match(r"Mutating module attribute (\S+) during export", str(error))
            buffers = {name.rpartition(".")[2] for name, _ in model.named_buffers(remove_duplicate=False)}
            if written and written[1] not in buffers:
                raise Unsupported(TENSOR_ATTRIBUTE, written[1]) from error
            raise


def _needs_outer_module(capture: Capture, strict: bool) -> bool:
    model = capture.artifacts[0]
    # It renews its list of weights as it runs, which export allows only in a submodule.
    if isinstance(model, torch.nn.RNNBase):
        return True
    # Export takes dynamic shapes in no form once a keyword lands in **kwargs.
    named = inspect.signature(model.forward).parameters
    if set(capture.example().kwargs) - set(named) and dynamic.dynamic_axes(
        capture.case, model, capture.example_index
    ):
        return True
    # Strict export takes no hook on the outermost module.
    return strict and not _keeps_output(capture)


def _adapter_code(capture: Capture, strict: bool) -> str:
    if _needs_outer_module(capture, strict):
        return adapters.outer_module(capture, tensors_only=not _keeps_output(capture))
    return "" if _keeps_output(capture) else adapters.tensors_hook(capture)


@contextlib.contextmanager
def _without_attention_fast_path() -> Iterator[None]:
    """TransformerEncoder reads its mask's values to choose that path. This switch is the way to export it."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _keeps_output(capture: Capture) -> bool:
    """Export takes containers of tensors and plain values. The formats behind it keep only the tensors."""
    nodes = capturing.example_output(capture)
    if any(isinstance(node, trees.Branch) and node.kind in ("object", "opaque") for node in nodes):
        return False
    return not capture.flat or all(isinstance(node, torch.Tensor | trees.Branch) for node in nodes)


def _save(program: Any, capture: Capture) -> Any:
    file = io.BytesIO()
    torch.export.save(program, file)
    return load(file.getvalue())


def load(data: bytes) -> Any:
    with compat_export.logged_by_export() as logged:
        try:
            return torch.export.load(io.BytesIO(data))
        except Exception as error:
            raise Unloadable from logged[0] if logged else error


def _convert(module: Any, capture: Capture) -> Any:
    return compat_export.convert_torchscript(module, guards.as_exported(capture, capture.example()).args)


def _runner(program: Any, capture: Capture) -> Callable[..., Any]:
    return guards.guarded(program.module(), capture)


def _graph(program: Any) -> str:
    return str(program.graph_module.print_readable(print_output=False))


def _stage(name: str, takes: str, apply: Callable[[Any, Capture], Any], **options: Any) -> Stage:
    options.setdefault("runner_code", "model = model.module()")
    return Stage(name, takes, EXPORTED, apply, _runner, graph=_graph, **options)


_NOT_RECORDED = frozenset(
    {Aspect.ATTRIBUTES, Aspect.ALIASING, *(() if compat_export.exports_for_training() else [Aspect.GRADIENT])}
)
# Decompositions are for inference, and leave out the checks that kernels make.
DECOMPOSED = frozenset({Aspect.GRADIENT, Aspect.EXCEPTIONS})


_CODE = """if any(isinstance(module, torch.nn.TransformerEncoder) for module in model.modules()):
    torch.backends.mha.set_fastpath_enabled(False)
model = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes, strict={strict})"""


def _exporting(name: str, strict: bool, **options: Any) -> Stage:
    return _stage(
        name,
        MODULE,
        functools.partial(_export, strict=strict),
        loses=_NOT_RECORDED,
        imports=compat_export.EXPORT_IMPORTS,
        assumption=guards.unguarded_assumption,
        adapter_code=functools.partial(_adapter_code, strict=strict),
        code=_CODE.format(strict=strict),
        **options,
    )


STAGES = (
    _exporting("export", False, rules=_RULES),
    _exporting("export-strict", True, rules=_RULES, simpler=("export",)),
    _stage(
        "save",
        EXPORTED,
        _save,
        imports=compat_export.SAVE_IMPORTS,
        code="import io\nfile = io.BytesIO()\ntorch.export.save(model, file)\n"
        "model = torch.export.load(io.BytesIO(file.getvalue()))",
    ),
    _stage(
        "decompose",
        EXPORTED,
        lambda program, capture: program.run_decompositions(),
        rules=(OVERLAPPING_WRITE, STRIDED_VIEW_CHAIN),
        loses=DECOMPOSED,
        code="model = model.run_decompositions()",
    ),
    _stage(
        "convert",
        "torchscript",
        _convert,
        probe=compat_export.why_no_converter,
        rules=(*guards.RULES, DATA_DEPENDENT, DYNAMIC_LOOP),
        loses=_NOT_RECORDED | DECOMPOSED,
        imports=(*compat_export.EXPORT_IMPORTS, compat_export.CONVERTER),
        assumption=guards.unguarded_assumption,
        code="from torch._export.converter import TS2EPConverter\n"
        "if kwargs:\n"
        "    rest = model.forward.schema.arguments[1 + len(args):]\n"
        "    positional = lambda kwargs: [kwargs.get(a.name, a.default_value) for a in rest]\n"
        "    model = TS2EPConverter(model, (*args, *positional(kwargs))).convert()\n"
        "else:\n"
        "    model = TS2EPConverter(model, args).convert()",
        runner_code="if kwargs:\n"
        "    module = model.module()\n"
        "    model = lambda *args, **kwargs: module(*args, *positional(kwargs))\n"
        "else:\n"
        "    model = model.module()",
    ),
)
