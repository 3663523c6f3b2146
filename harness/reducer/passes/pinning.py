"""Keeps weights and inputs at their values while the layers and inputs that drew numbers before them go."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from torchtrip.harness.reducer import layout, liveness, printing, trees, vocabulary
from torchtrip.harness.reducer.passes.calls import recorded_call
from torchtrip.harness.reducer.passes.tensors import respell, starting_tensors
from torchtrip.harness.reducer.program import Program

# Where tensors are too large to write out, this many other random streams are tried.
_SEEDS = 6
# Inputs and vectors with more elements than these have probably stayed large for the sake of a lucky one.
_MOST_UNREMARKABLE, _LONGEST_VECTOR = 16, 2


def is_exposed(program: Program) -> bool:
    """Whether the case draws random numbers, and is large enough for that to hinder its reduction."""
    draws = (
        trees.last_name(node) in vocabulary.RANDOM_FACTORIES or vocabulary.layer_operator(node)
        for node in program.setup
    )
    return program.weight.operators > 1 and any(draws)


def _seeded(tree: ast.Module, seed: int, apart: int = 0) -> ast.Module:
    """The inputs' seed is `apart` more than the model's."""
    model = layout.function(tree, "get_model") or layout.function(layout.model_class(tree), "__init__")
    builders = ((model, seed), (layout.input_function(tree), seed + apart))
    lines = {f: trees.statement(f"torch.manual_seed({own})") for f, own in builders if f}
    return trees.edit(tree, {f: trees.changed(f, body=[line, *f.body]) for f, line in lines.items()})


def reseeded(program: Program) -> str:
    """The case with other random numbers. If that fails too, the failure does not need its own."""
    return printing.show(_seeded(program.tree, _SEEDS + 1))


def redrawn(program: Program) -> Iterator[str]:
    """The case on random numbers in place of all its own, several times over."""
    tree = program.edit(respell(program, lambda tensor: dataclasses.replace(tensor, values=None)))
    # With one seed, an input would equal a buffer of its shape, and hide a write of one to the other.
    return (printing.show(_seeded(tree, seed, apart=_SEEDS)) for seed in range(2, 2 + _SEEDS))


def pin_and_sweep(program: Program) -> Iterator[str]:
    """Removes the unused layers and inputs, and writes out the numbers that this would change."""
    weights = _with_weights(program)
    for tree in (program.tree, _with_inputs(program, program.tree), weights, _with_inputs(program, weights)):
        yield printing.show(liveness.Sweep()(trees.parse(ast.unparse(tree))))
    swept = liveness.Sweep()(program.tree)
    yield from (printing.show(_seeded(swept, seed)) for seed in range(2, 2 + _SEEDS))


def write_out_inputs(program: Program) -> Iterator[ast.Module]:
    """A literal can be cut down to the element that fails, where random numbers would all change."""
    inputs = {node: tensor for node, tensor in starting_tensors(program).items() if _is_input(program, node)}
    is_large = (
        t.count > (_LONGEST_VECTOR if len(t.shape) == 1 else _MOST_UNREMARKABLE) for t in inputs.values()
    )
    # An input that is only handed back may have stayed for the numbers that it takes from the stream.
    if any(is_large) or (len(inputs) > 1 and _hands_back_an_input(program)):
        yield program.edit({node: trees.expression(tensor.source()) for node, tensor in inputs.items()})


def _hands_back_an_input(program: Program) -> bool:
    if not program.forward or len(program.forward.body) > 1:
        return False
    returned = getattr(program.forward.body[0], "value", None)
    return isinstance(returned, ast.Tuple) and any(isinstance(part, ast.Name) for part in returned.elts)


def _with_inputs(program: Program, tree: ast.Module) -> ast.Module:
    spelled = program.recording.get("calls")
    if not spelled or not all(spelled):
        return tree
    return layout.with_calls(tree, list(map(recorded_call, spelled)), keep_setup=False)


def _with_weights(program: Program) -> ast.Module:
    edits: dict[ast.AST, trees.Replacement] = {}
    states = program.recording.get("state", {})
    for name, line in layout.attribute_assignments(layout.model_class(program.tree)).items():
        if name in states:
            edits[line] = [line, trees.statement(f"self.{name}.load_state_dict({states[name]})")]
    for node in program.setup:
        is_draw = trees.last_name(node) in vocabulary.RANDOM_FACTORIES
        if is_draw and (tensor := program.tensor(node)) and not _is_input(program, node):
            edits[node] = trees.expression(tensor.source())
    return program.edit(edits)


def _is_input(program: Program, node: ast.AST) -> bool:
    inputs = layout.input_function(program.tree)
    return inputs is not None and node in trees.walk(inputs)
