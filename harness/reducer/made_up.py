"""Frees a reduced case of what it took from outside its file: files, the environment and other modules."""

from __future__ import annotations

import ast
import dataclasses
import math
import random
from collections.abc import Iterator

from torchtrip.harness import privacy
from torchtrip.harness.reducer import features, layout, operations, printing, trees, vocabulary
from torchtrip.harness.reducer.passes import statements
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.harness.reducer.search import Predicate, Search
from torchtrip.oracles.types.tensor_value import Number, TensorValue, number_source

# No stand-in is derived from the value that it replaces, so none can give that value away.
_FLOATS = (0.0, 1.0, 2.0, 0.5, -1.0, 0.1, math.nan, math.inf, -math.inf, 1e10, 1e-10)
_INTEGERS = (0, 1, 2, 3, -1, 4, 100, 2**24 + 1, 2**40 + 1)
_STRINGS = ("a", "b", "\xe9")
# The words that torch's layers take. The reducer writes them out when it rebuilds a library's layer.
_OPTIONS = """same valid zeros constant reflect replicate circular nearest nearest-exact linear bilinear
    bicubic trilinear area none mean sum max batchmean relu gelu tanh eager sdpa"""
_SCALES = (1, 1, 1, 1, 1e2, 1e5, 1e-5, 1e20)
_LONGEST_LITERAL = 512
# So few plain numbers say nothing, where a longer run of zeros and ones may be somebody's labels.
_FEW = 2
# A list that is no longer than this is taken for dimensions or paddings, and its numbers count singly.
_MOST_DIMENSIONS = 8


def written_out(source: str, predicate: Predicate, recorder: Recorder) -> str:
    """The case with literals in place of what it reads from outside, as far as the failure survives that."""

    def record_whole(request: dict[str, object]) -> dict[str, object] | None:
        return recorder({**request, "ask": "large values"} if request["ask"] == "values" else request)

    search = Search(Program(source, record_whole), predicate)
    while privacy.is_private(search.current.source) and search.step(_write_out):
        search.shrink([statements.remove_dead_code, statements.delete_statements])
    return search.current.source


def _write_out(program: Program) -> Iterator[ast.Module]:
    reads, imported = set(privacy.outside_reads(program.tree)), privacy.imported_names(program.tree)
    variables = {name.id for name in trees.every(ast.Name, program.tree) if not trees.is_load(name)}
    setup = set(program.setup)
    edits: dict[ast.AST, ast.expr] = {}
    inside: set[ast.AST] = set()
    for node in trees.walk(program.tree):
        value = program.value(node)
        if node in inside or not value or value.kind in ("module", "other", "NoneType"):
            continue
        names = {name.id for name in trees.every(ast.Name, node)}
        is_read = not reads.isdisjoint(trees.walk(node))
        if node in setup:
            # A part of what a variable holds, as in `checkpoint["bias"]`, is less to write than the whole.
            is_read |= not isinstance(node, ast.Name) and bool(names & variables)
            is_read &= "self" not in names and trees.last_name(node) not in ("Parameter", "Buffer")
        else:
            is_read &= names <= imported.keys()
        if is_read and (text := value.tensor.source() if value.tensor else value.text):
            edits[node] = trees.expression(text)
            inside.update(trees.walk(node))
    return (layout.with_imports(tree, ["import torch"]) for tree in program.edit_all_then_each(edits))


def with_made_up_values(source: str, original: str, predicate: Predicate, recorder: Recorder) -> str | None:
    """The case with no value but made-up ones and those written in `original`. None if it then passes."""
    program = Program(source, recorder)
    search = Search(program, predicate)
    chosen: dict[ast.AST, ast.expr] = {}
    for node, stand_ins in _suspects(program, trees.parse(original)):
        for text in dict.fromkeys(stand_ins):
            chosen[node] = trees.expression(text)
            candidate = printing.show(program.edit(chosen))
            if candidate == source or search.any_fails([candidate]):
                break
        else:
            return None
    return printing.show(program.edit(chosen))


def _suspects(program: Program, original: ast.Module) -> Iterator[tuple[ast.AST, Iterator[str]]]:
    """Each tensor, number and string that may have come from outside, with what could stand in for it."""
    written = {ast.dump(node) for node in ast.walk(original) if isinstance(node, ast.Call | ast.List)}
    known = {node.value for node in trees.every(ast.Constant, original)}
    known |= {*_FLOATS, *_INTEGERS, *_STRINGS, "nan", "-nan", "inf", "-inf", None, ...}
    known |= {*trees.identifiers(original), *_OPTIONS.split()}
    seen = set(_structure(program))
    for node in trees.walk(program.tree):
        if node in seen:
            continue
        constants = [n for n in trees.every(ast.Constant, node) if n not in seen] if _is_data(node) else []
        is_known = all(constant.value in known for constant in constants)
        if is_known and (len(constants) <= _FEW or ast.dump(node) in written):
            continue
        seen.update(trees.walk(node))
        if isinstance(node, ast.Constant):
            yield node, _constants(node.value)
        else:
            yield node, _tensors(program.tensor(node) if isinstance(node, ast.Call) else None)


def _is_data(node: ast.AST) -> bool:
    if isinstance(node, ast.List):
        return len(node.elts) > _MOST_DIMENSIONS
    return isinstance(node, ast.Constant) or trees.callee(node) in ("torch.tensor", "torch.randint")


def _structure(program: Program) -> Iterator[ast.AST]:
    """Shapes, strides and the names of a layer's weights are not taken for data."""
    for call in trees.every(ast.Call, program.tree):
        if trees.last_name(call) == "load_state_dict":
            yield from (key for table in trees.every(ast.Dict, call) for key in table.keys if key)
        is_shaping = operations.operator(call) in (*vocabulary.RESHAPES, "as_strided", "permute")
        sizes = call.args if is_shaping else features.written_shape(call) or features.layer_arguments(call)
        yield from (node for node in trees.every(ast.Constant, *sizes) if isinstance(node.value, int))


def _constants(value: object) -> Iterator[str]:
    if isinstance(value, str):
        return map(repr, _STRINGS)
    return map(number_source, _INTEGERS if isinstance(value, int) else _FLOATS[::-1])


def _tensors(tensor: TensorValue | None) -> Iterator[str]:
    """Random numbers at several scales, and then the usual edge cases, alone and mixed."""
    if tensor is None:
        return
    blank = dataclasses.replace(tensor, values=None, bounds=(0, 2))
    edges: tuple[Number, ...] = _FLOATS if tensor.inexact else _INTEGERS
    edges = (True, False) if tensor.dtype == "bool" else edges
    draw = random.Random(0)

    def number(scale: float) -> Number:
        if tensor.dtype == "bool":
            return draw.random() < 0.5
        value = float(f"{draw.gauss(0, scale):.3g}")
        return value if tensor.inexact else round(abs(2 * value))

    def holding(values: list[Number]) -> str:
        return dataclasses.replace(blank, values=tuple(values)).source()

    yield blank.source()
    if tensor.count > _LONGEST_LITERAL:
        yield from (f"{blank.source()} * {scale}" for scale in _SCALES if tensor.inexact)
        yield from map(blank.filled, edges)
        return
    yield from (holding([number(scale) for _ in range(tensor.count)]) for scale in _SCALES)
    yield from (holding([edge] * tensor.count) for edge in edges)
    yield from (holding(draw.choices(edges, k=tensor.count)) for _ in _SCALES)
