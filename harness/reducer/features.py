"""Finds the operators and the language and data features that a case uses, and where."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass
from keyword import iskeyword

from torchtrip.harness import needs
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import constructs, layout, trees, vocabulary
from torchtrip.harness.reducer.operations import (
    is_scalar,
    is_sequence,
    operands,
    operator,
    scalar_names,
    sequence_names,
    writes_in_place,
)

_SETUP_NODES = (ast.Call, ast.Attribute, ast.Compare, ast.Assign, ast.ClassDef)
_STRIDING = {"as_strided", "transpose", "permute", "expand", "movedim", "empty_strided", "unfold"}


@dataclass(frozen=True)
class Site:
    need: Need
    node: ast.AST

    @property
    def is_operator(self) -> bool:
        return self.need.is_operator


def used(source: str) -> frozenset[Need]:
    return frozenset(site.need for site in sites(layout.with_full_torch_names(trees.parse(source))))


def sites(tree: ast.Module) -> list[Site]:
    running = layout.running_functions(tree)
    methods = {f.name for f in trees.every(ast.FunctionDef, tree)}
    buffers = {layout.registered_name(n) for n in trees.every(ast.Call, tree)}
    found: list[Site] = []
    for function in running:
        scalars, sequences = scalar_names(function), sequence_names(function)
        found += (Site(needs.OPTIONAL, a) for a in function.args.args if is_optional(a))
        for node in _without_annotations(*function.body):
            if isinstance(node, ast.Name | ast.Constant):
                continue
            if isinstance(node, ast.Subscript) and is_sequence(node.value, sequences):
                found.append(Site(needs.LIST_INDEX, node))
            elif isinstance(node, ast.AugAssign) and is_sequence(node.target, sequences):
                found.append(Site(needs.CONTAINER_METHOD, node))
            else:
                found += (Site(need, node) for need in _running(node, scalars, methods, buffers))
        found += _scalars(function)
    inputs = layout.input_function(tree)
    skipped = set(trees.walk(*running, *filter(layout.is_main_block, tree.body)))
    for node in trees.walk(tree):
        if isinstance(node, _SETUP_NODES) and node not in skipped:
            found += (Site(need, node) for need in _setup(node))
            found += (
                Site(need, n) for n in layer_arguments(node) for need in needs.of_number(trees.number(n))
            )
    for call in layout.calls(tree) or []:
        found += (Site(needs.KEYWORD_CALL, value) for _, value in call.kwargs)
        found += (Site(need, value) for value in call.values for need in needs.of_number(trees.number(value)))
    found += (Site(needs.compiler_setting(str(key.value)), key) for key in layout.compiler_settings(tree))
    found += (Site(needs.STRIDED, n) for n in (trees.walk(inputs) if inputs else []) if _strides(n))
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


def is_optional(parameter: ast.arg) -> bool:
    return parameter.annotation is not None and "Optional" in ast.unparse(parameter.annotation)


def own_name(node: ast.AST) -> str:
    """The identifier or the string that this very node holds."""
    field = trees.NAME_FIELDS.get(type(node))
    name = getattr(node, field) if field else None
    return name if isinstance(name, str) else ""


def name_need(node: ast.AST) -> Need | None:
    name = own_name(node)
    if not (name.isascii() and name.isprintable()):
        return needs.NON_ASCII_NAME if name.isidentifier() else needs.NON_ASCII_STRING
    if isinstance(node, ast.Constant) and iskeyword(name):
        # The key of a ModuleDict or a buffer's name becomes an attribute, and may be any word.
        return needs.RESERVED_NAME
    defines = isinstance(node, ast.arg | ast.ClassDef | ast.FunctionDef) or not trees.is_load(node)
    return needs.RESERVED_NAME if name in vocabulary.RESERVED and defines else None


def _running(node: ast.AST, scalars: set[str], methods: set[str], buffers: set[str | None]) -> Iterator[Need]:
    name = operator(node, methods)
    if name:
        yield needs.named(name)
        kinds = [is_scalar(operand, scalars) for operand in operands(node)]
        if kinds and all(kinds) and name not in vocabulary.FACTORIES:
            yield needs.SCALAR_ARITHMETIC
        else:
            if kinds == [True, False] and name not in vocabulary.FACTORIES:
                yield needs.SCALAR_LEFT
            if writes_in_place(node):
                yield needs.IN_PLACE
            elif name in vocabulary.VIEWS:
                yield needs.VIEW
            elif name in vocabulary.FACTORIES:
                yield needs.FACTORY
        given = [*operands(node), *(keyword.value for keyword in getattr(node, "keywords", []))]
        if name in vocabulary.SCALAR_TAKERS and any(isinstance(trees.number(o), bool) for o in given):
            yield needs.BOOL_SCALAR
        yield from _options(node)
    if type(node) in needs.RUNNING_SYNTAX:
        yield needs.RUNNING_SYNTAX[type(node)]
    elif trees.callee(node) in needs.RUNNING_CALLS and trees.number(node) is None:
        yield needs.RUNNING_CALLS[trees.callee(node)]
    elif trees.last_name(node) in vocabulary.CONTAINER_METHODS - methods:
        yield needs.CONTAINER_METHOD
    if isinstance(node, ast.Attribute) and trees.dotted(node.value) == "self" and not trees.is_load(node):
        yield needs.ATTRIBUTE_WRITE if node.attr not in buffers else needs.BUFFER_WRITE
    if isinstance(node, ast.Assign):
        written = (n for n in trees.every(ast.Attribute, *node.targets) if not trees.is_load(n))
        if any(trees.dotted(n.value) == "self" and n.attr in buffers for n in written):
            yield needs.BUFFER_REBIND
    if dtype := named_dtype(node):
        yield from _dtype(dtype)


def _options(node: ast.AST) -> Iterator[Need]:
    plain = {*vocabulary.PLAIN_KEYWORDS, "inplace"}
    if trees.last_name(node) in vocabulary.FACTORIES:
        plain.add("dtype")
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return (needs.option(keyword.arg) for keyword in keywords if keyword.arg and keyword.arg not in plain)


def _scalars(function: ast.FunctionDef) -> Iterator[Site]:
    for node in _without_annotations(*function.body, *function.args.defaults):
        yield from (Site(need, node) for need in needs.of_number(trees.number(node)))


def named_dtype(node: ast.AST) -> str | None:
    """The dtype of `torch.int8` or of `x.char()`."""
    if isinstance(node, ast.Attribute) and trees.dotted(node.value) == "torch":
        return vocabulary.DTYPES.get(node.attr)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
        return vocabulary.CASTS.get(node.func.attr)
    return None


def _dtype(dtype: str) -> Iterator[Need]:
    if dtype != "float32":
        yield needs.dtype(dtype)


def _setup(node: ast.AST) -> Iterator[Need]:
    if layer := vocabulary.layer_operator(node):
        yield needs.named(layer)
        yield from _options(node)
        if writes_in_place(node):
            yield needs.IN_PLACE
    path = trees.callee(node)
    if path.startswith("torch.optim."):
        yield needs.library_class(path.rpartition(".")[2])
    if path in needs.RUNNING_CALLS and "." in path:
        yield needs.RUNNING_CALLS[path]
    if isinstance(node, ast.Call):
        if path.startswith("torch.") and trees.last_name(node) in vocabulary.FACTORIES:
            yield from _tensor(node)
        flags = (k for k in node.keywords if k.arg == "requires_grad")
        if trees.last_name(node) == "requires_grad_" or any(trees.number(k.value) for k in flags):
            yield needs.REQUIRES_GRAD
    if dtype := named_dtype(node):
        yield from _dtype(dtype)
    if isinstance(node, ast.Compare) and trees.callee(node.left).startswith("torch."):
        yield needs.dtype("bool")
    if isinstance(node, ast.Assign):
        target = trees.dotted(node.targets[0])
        if target in needs.SETTINGS and ast.unparse(node.value) not in ("False", "{}"):
            yield needs.SETTINGS[target]
        if target.startswith("self."):
            yield from needs.of_number(trees.number(node.value))
    if isinstance(node, ast.ClassDef):
        marks = " ".join(map(ast.unparse, [*node.bases, *node.decorator_list]))
        yield from (kind for mark, kind in needs.CLASS_KINDS.items() if mark in marks)


def _tensor(call: ast.Call) -> Iterator[Need]:
    name = trees.last_name(call)
    typed = any(keyword.arg == "dtype" for keyword in call.keywords)
    values: list[complex | None] = []
    if name in ("tensor", "as_tensor") and call.args:
        nodes = list(_without_annotations(call.args[0]))
        values = [1j if trees.callee(n) == "complex" else trees.number(n) for n in nodes]
        if not isinstance(call.args[0], ast.List | ast.Tuple) and values[0] is not None:
            yield needs.ZERO_DIM
        if any(isinstance(n, ast.List) and not n.elts for n in nodes):
            yield needs.EMPTY
    elif name == "full" and len(call.args) > 1:
        values = [trees.number(call.args[1])]
    elif name == "arange":
        values = [trees.number(argument) for argument in call.args]
    shape = written_shape(call)
    if shape is not None and not shape:
        yield needs.ZERO_DIM
    if any(trees.number(size) == 0 for size in shape or []):
        yield needs.EMPTY
    numbers = [value for value in values if value is not None]
    if not typed:
        kinds = {int} if name in ("randint", "randperm") else set(map(type, numbers))
        implied = ((complex, "complex64"), (float, "float32"), (int, "int64"), (bool, "bool"))
        yield from _dtype(next((dtype for kind, dtype in implied if kind in kinds), "float32"))
    floats = [value for value in numbers if isinstance(value, float)]
    if any(map(math.isnan, floats)):
        yield needs.NAN
    if any(map(math.isinf, floats)):
        yield needs.INF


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
