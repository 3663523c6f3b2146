"""Finds the operators and the language and data features that a case uses, and where."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from keyword import iskeyword

from torchtrip.harness.reducer import constructs, layout, trees, vocabulary
from torchtrip.harness.reducer.operations import (
    FEATURE_CALLS,
    is_scalar,
    is_sequence,
    operands,
    operator,
    scalar_names,
    sequence_names,
    writes_in_place,
)

# Whole floats from here on do not fit 32 bits, which is where printers and parsers start to disagree.
LARGE = 2**31

_SYNTAX: dict[type[ast.AST], str] = {
    **{ast.For: "for", ast.While: "while", ast.If: "if", ast.IfExp: "if", ast.With: "with", ast.Try: "try"},
    **{ast.Break: "break", ast.Continue: "continue", ast.Assert: "assert", ast.Raise: "raise"},
    **{ast.ListComp: "comprehension", ast.DictComp: "comprehension", ast.SetComp: "comprehension"},
    **{ast.GeneratorExp: "generator", ast.Lambda: "lambda", ast.Dict: "dict", ast.JoinedStr: "f-string"},
    **{ast.Starred: "star", ast.BoolOp: "logic", ast.Delete: "del"},
}
_SETUP_NODES = (ast.Call, ast.Attribute, ast.Compare, ast.Assign, ast.ClassDef)
_STRIDING = {"as_strided", "transpose", "permute", "expand", "movedim", "empty_strided", "unfold"}


@dataclass(frozen=True)
class Site:
    need: str
    node: ast.AST

    @property
    def is_operator(self) -> bool:
        return ":" not in self.need


@functools.lru_cache(maxsize=16)
def needs(source: str) -> frozenset[str]:
    """The operators (bare names) and features (`py:`, `data:`, `option:`) that a case uses."""
    return frozenset(site.need for site in sites(layout.with_full_torch_names(trees.parse(source))))


def sites(tree: ast.Module) -> list[Site]:
    running = layout.running_functions(tree)
    methods = {f.name for f in trees.every(ast.FunctionDef, tree)}
    buffers = {layout.registered_name(n) for n in trees.every(ast.Call, tree)}
    found: list[Site] = []
    for function in running:
        scalars, sequences = scalar_names(function), sequence_names(function)
        found += (Site("py:optional", a) for a in function.args.args if _is_optional(a))
        for node in _without_annotations(*function.body):
            if isinstance(node, ast.Name | ast.Constant):
                continue
            if isinstance(node, ast.Subscript) and is_sequence(node.value, sequences):
                found.append(Site("py:list-index", node))
            elif isinstance(node, ast.AugAssign) and is_sequence(node.target, sequences):
                found.append(Site("py:container-method", node))
            else:
                found += (Site(need, node) for need in _running(node, scalars, methods, buffers))
        found += _scalars(function)
    inputs = layout.input_function(tree)
    skipped = set(trees.walk(*running, *filter(layout.is_main_block, tree.body)))
    for node in trees.walk(tree):
        if isinstance(node, _SETUP_NODES) and node not in skipped:
            found += (Site(need, node) for need in _setup(node))
            found += (Site(need, n) for n in layer_arguments(node) for need in scalar_needs(trees.number(n)))
    for call in layout.calls(tree) or []:
        found += (Site("py:keyword-call", value) for _, value in call.kwargs)
        found += (Site(need, value) for value in call.values for need in scalar_needs(trees.number(value)))
    found += (Site("data:strided", n) for n in (trees.walk(inputs) if inputs else []) if _strides(n))
    for node in trees.walk(tree):
        if type(node) in trees.NAME_FIELDS and (need := name_need(node)):
            found.append(Site(need, node))
    return found + [Site(*each) for each in constructs.find(tree)]


def _without_annotations(*roots: ast.AST) -> Iterator[ast.AST]:
    for node in roots:
        yield node
        if trees.number(node) is None:
            skipped = getattr(node, "annotation", None)
            if isinstance(node, ast.Call) and trees.callee(node) == "torch.jit.annotate":
                skipped = node.args[0] if node.args else None
            yield from _without_annotations(*(c for c in trees.children(node) if c is not skipped))


def layer_arguments(node: ast.AST) -> list[ast.expr]:
    if not (isinstance(node, ast.Call) and vocabulary.layer_operator(node)):
        return []
    return [*node.args, *(keyword.value for keyword in node.keywords)]


def _is_optional(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and "Optional" in ast.unparse(parameter.annotation)


def own_name(node: ast.AST) -> str:
    """The identifier or the string that this very node holds."""
    field = trees.NAME_FIELDS.get(type(node))
    name = getattr(node, field) if field else None
    return name if isinstance(name, str) else ""


def name_need(node: ast.AST) -> str | None:
    name = own_name(node)
    if not (name.isascii() and name.isprintable()):
        return "py:non-ascii-name" if name.isidentifier() else "py:non-ascii-string"
    if isinstance(node, ast.Constant) and iskeyword(name):
        # The key of a ModuleDict or a buffer's name becomes an attribute, and may be any word.
        return "py:reserved-name"
    defines = isinstance(node, ast.arg | ast.ClassDef | ast.FunctionDef) or not trees.is_load(node)
    return "py:reserved-name" if name in vocabulary.RESERVED and defines else None


def _running(node: ast.AST, scalars: set[str], methods: set[str], buffers: set[str | None]) -> Iterator[str]:
    name = operator(node, methods)
    if name:
        yield name
        kinds = [is_scalar(operand, scalars) for operand in operands(node)]
        if kinds and all(kinds) and name not in vocabulary.FACTORIES:
            yield "py:scalar-arithmetic"
        else:
            if kinds == [True, False] and name not in vocabulary.FACTORIES:
                yield "py:scalar-left"
            if writes_in_place(node):
                yield "py:in-place"
            elif name in vocabulary.VIEWS:
                yield "py:view"
            elif name in vocabulary.FACTORIES:
                yield "py:factory"
        given = [*operands(node), *(keyword.value for keyword in getattr(node, "keywords", []))]
        if name in vocabulary.SCALAR_TAKERS and any(isinstance(trees.number(o), bool) for o in given):
            yield "py:bool-scalar"
        yield from _options(node)
    if type(node) in _SYNTAX:
        yield f"py:{_SYNTAX[type(node)]}"
    elif trees.callee(node) in FEATURE_CALLS and trees.number(node) is None:
        yield f"py:{FEATURE_CALLS[trees.callee(node)]}"
    elif trees.last_name(node) in vocabulary.CONTAINER_METHODS - methods:
        yield "py:container-method"
    if isinstance(node, ast.Attribute) and trees.dotted(node.value) == "self" and not trees.is_load(node):
        yield "py:attribute-write" if node.attr not in buffers else "py:buffer-write"
    if isinstance(node, ast.Assign):
        written = (n for n in trees.every(ast.Attribute, *node.targets) if not trees.is_load(n))
        if any(trees.dotted(n.value) == "self" and n.attr in buffers for n in written):
            yield "py:buffer-rebind"
    if dtype := named_dtype(node):
        yield from _dtype(dtype)


def _options(node: ast.AST) -> Iterator[str]:
    plain = {
        *vocabulary.PLAIN_KEYWORDS,
        "inplace",
        *["dtype"] * (trees.last_name(node) in vocabulary.FACTORIES),
    }
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return (f"option:{keyword.arg}" for keyword in keywords if keyword.arg and keyword.arg not in plain)


def _scalars(function: ast.FunctionDef) -> Iterator[Site]:
    for node in _without_annotations(*function.body, *function.args.defaults):
        yield from (Site(need, node) for need in scalar_needs(trees.number(node)))


def scalar_needs(value: complex | None) -> Iterator[str]:
    if isinstance(value, complex):
        yield "py:complex-scalar"
    elif isinstance(value, float) and not math.isfinite(value):
        yield "py:nan-scalar" if math.isnan(value) else "py:inf-scalar"
    elif value is not None and abs(value) >= LARGE:
        yield "py:large-float" if isinstance(value, float) else "py:large-int"
    elif isinstance(value, float) and value == 0 and math.copysign(1, value) < 0:
        yield "py:negative-zero"


def named_dtype(node: ast.AST) -> str | None:
    """The dtype of `torch.int8` or of `x.char()`."""
    if isinstance(node, ast.Attribute) and trees.dotted(node.value) == "torch":
        return vocabulary.DTYPES.get(node.attr)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
        return vocabulary.CASTS.get(node.func.attr)
    return None


def _dtype(dtype: str) -> Iterator[str]:
    if dtype != "float32":
        yield f"data:{dtype}"


def _setup(node: ast.AST) -> Iterator[str]:
    if layer := vocabulary.layer_operator(node):
        yield layer
        yield from _options(node)
        if writes_in_place(node):
            yield "py:in-place"
    path = trees.callee(node)
    if path in FEATURE_CALLS and "." in path:
        yield f"py:{FEATURE_CALLS[path]}"
    if isinstance(node, ast.Call):
        if path.startswith("torch.") and trees.last_name(node) in vocabulary.FACTORIES:
            yield from _tensor(node)
        flags = (k for k in node.keywords if k.arg == "requires_grad")
        if trees.last_name(node) == "requires_grad_" or any(trees.number(k.value) for k in flags):
            yield "data:requires-grad"
    if dtype := named_dtype(node):
        yield from _dtype(dtype)
    if isinstance(node, ast.Compare) and trees.callee(node.left).startswith("torch."):
        yield "data:bool"
    if isinstance(node, ast.Assign):
        target = trees.dotted(node.targets[0])
        if target in layout.SETTINGS and ast.unparse(node.value) not in ("False", "{}"):
            yield f"data:{target.lower().replace('_', '-')}"
        if target.startswith("self."):
            yield from scalar_needs(trees.number(node.value))
    if isinstance(node, ast.ClassDef):
        marks = " ".join(map(ast.unparse, [*node.bases, *node.decorator_list]))
        kinds = {"interface": "interface", "NamedTuple": "named-tuple", "Enum": "enum", "jit.script": "class"}
        yield from (f"py:{kind}" for mark, kind in kinds.items() if mark in marks)


def _tensor(call: ast.Call) -> Iterator[str]:
    name = trees.last_name(call)
    typed = any(keyword.arg == "dtype" for keyword in call.keywords)
    values: list[complex | None] = []
    if name in ("tensor", "as_tensor") and call.args:
        nodes = list(_without_annotations(call.args[0]))
        values = [1j if trees.callee(n) == "complex" else trees.number(n) for n in nodes]
        if not isinstance(call.args[0], ast.List | ast.Tuple) and values[0] is not None:
            yield "data:0-d"
        if any(isinstance(n, ast.List) and not n.elts for n in nodes):
            yield "data:empty"
    elif name == "full" and len(call.args) > 1:
        values = [trees.number(call.args[1])]
    elif name == "arange":
        values = [trees.number(argument) for argument in call.args]
    shape = written_shape(call)
    if shape is not None and not shape:
        yield "data:0-d"
    if any(trees.number(size) == 0 for size in shape or []):
        yield "data:empty"
    numbers = [value for value in values if value is not None]
    if not typed:
        kinds = {int} if name in ("randint", "randperm") else set(map(type, numbers))
        implied = ((complex, "complex64"), (float, "float32"), (int, "int64"), (bool, "bool"))
        yield from _dtype(next((dtype for kind, dtype in implied if kind in kinds), "float32"))
    floats = [value for value in numbers if isinstance(value, float)]
    if any(map(math.isnan, floats)):
        yield "data:nan"
    if any(map(math.isinf, floats)):
        yield "data:inf"


def written_shape(call: ast.Call) -> list[ast.expr] | None:
    """The sizes in a call such as `torch.randn(2, 3)` or `torch.randint(0, 5, (2, 3))`."""
    name = trees.last_name(call)
    if name not in vocabulary.SIZED_FACTORIES or not call.args:
        return None
    if name in ("arange", "eye", "randperm"):
        return call.args if len(call.args) == 1 else None
    holder = call.args[-1 if name == "randint" else 0]
    if isinstance(holder, ast.Tuple | ast.List):
        return holder.elts
    return None if name in ("randint", "full") else call.args


def _strides(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call | ast.Attribute):
        return isinstance(node, ast.Slice) and node.step is not None
    return operator(node) in _STRIDING or trees.dotted(node).startswith("torch.channels_last")
