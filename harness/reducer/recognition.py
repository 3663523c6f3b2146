"""Takes a known cause out of an unreduced program, to see whether anything else is wrong with it."""

from __future__ import annotations

import ast
import cmath
from collections.abc import Collection, Iterator, Sequence

from torchtrip.harness import needs
from torchtrip.harness.reducer import (
    features,
    layout,
    liveness,
    operations,
    printing,
    removers,
    swaps,
    trees,
    vocabulary,
)
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.oracles.types.tensor_value import TensorValue

# Features of one operator's own use, as opposed to those that may be anywhere in the program.
_LOCAL = ("py:scalar-arithmetic", "py:scalar-left", "py:bool-scalar", "option:")
# So many programs have these that taking them out would hide other bugs. They go only as a last resort.
_COMMON = ("py:in-place", "py:view", "py:factory", "py:if", "py:for", "py:buffer", "py:parameter")
_SETTINGS = ("data:training", "data:no-grad", "data:dynamic-dims")


def without(source: str, cause: Sequence[str], recorder: Recorder) -> str | None:
    """The program with its uses of `cause` neutralized. None if it lacks any, or cannot run without them."""
    written = {word for word in cause if not _is_data(word) and not word.startswith("any:")}
    if not written <= features.used(source):
        return None
    program = Program(printing.show(layout.with_full_torch_names(trees.parse(source))), recorder)
    data = set(filter(_is_data, cause))
    if not data <= program.needs and not data <= program.needs | _data(program, trees.walk(*program.running)):
        return None
    for edited in _candidates(program, cause, data):
        # Not swept, since a bug may need code that now looks unused.
        candidate = program.from_text(printing.show(edited))
        if candidate and candidate.source != program.source and candidate.runs:
            return candidate.source
    return None


def _is_data(word: str) -> bool:
    return word.startswith("data:") and word not in _SETTINGS


def _candidates(program: Program, cause: Sequence[str], data: set[str]) -> Iterator[ast.Module]:
    names = needs.operators(cause)
    families = [word for word in cause if word.startswith("any:")]
    if not names and not families:
        for need in sorted(cause, key=lambda word: (not word.startswith("py:"), word in _COMMON)):
            yield from removers.without(program, needs.named(need))
        return
    local = {word for word in cause if word.startswith(_LOCAL)}
    uses: dict[str, list[ast.AST]] = {}
    for site in program.sites:
        family = "any:arithmetic" if site.need in vocabulary.ARITHMETIC else "any:operator"
        if not site.is_operator or not {site.need, family, "any:operator"} & set(cause):
            continue
        nodes = swaps.applications(program, site)
        # With one operator in the cause, its other uses are innocent, and may hold a bug of their own.
        if len(names) < 2 and not local <= {other.need for other in program.sites if other.node is site.node}:
            continue
        guilty = [node for node in nodes if len(names) > 1 or _acts_on(program, node, data)]
        uses.setdefault(site.need if names else "", []).extend(guilty if nodes else [site.node])
    # One operator of several is enough to stop the bug, and the least used one hides the least else.
    for nodes in sorted(filter(None, uses.values()), key=len):
        if all(map(vocabulary.layer_operator, nodes)):
            yield program.edit(dict.fromkeys(nodes, trees.expression("torch.nn.Identity()")))
        for exposure in (_exposure(program, nodes), {}):
            if tree := removers._with_results(program, nodes, exposure):
                yield tree


def _exposure(program: Program, nodes: Sequence[ast.AST]) -> trees.Edits:
    """Edits that also return what `nodes` were given, since a bug upstream showed only through them."""
    forward = program.forward
    if forward is None or trees.every(ast.Return, forward) != forward.body[-1:] or _has_hooks(program):
        return {}
    gone, taken = set(trees.walk(*nodes)), trees.identifiers(forward)
    inside_helper = not gone <= set(trees.walk(forward))
    edits: dict[ast.AST, trees.Replacement] = {}
    extra: list[ast.expr] = []
    made: set[str] = set()
    for line in forward.body:
        is_simple = not trees.every(ast.stmt, *trees.children(line))
        parts = trees.every(ast.expr, line)
        given = [
            n for n in parts if isinstance(n, ast.Name) and n.id in made and (n in gone or inside_helper)
        ]
        nested = [
            o for n in parts if is_simple and n in nodes for o in operations.operands(n) if o not in nodes
        ]
        operands = [*{n.id: n for n in given}.values(), *filter(operations.operator, nested)]
        copies = [
            trees.assign(trees.name(trees.fresh("kept", taken)), o) for o in operands if program.tensor(o)
        ]
        extra += (copy.targets[0] for copy in copies)
        made |= liveness.bound_names(line)
        if isinstance(line, ast.Return) and line.value and extra:
            results = line.value.elts if isinstance(line.value, ast.Tuple) else [line.value]
            edits[line] = [*copies, ast.Return(ast.Tuple([*results, *extra], ast.Load()))]
            edits[forward] = trees.changed(forward, returns=None)
        elif copies:
            edits[line] = [*copies, line]
    return edits


def _has_hooks(program: Program) -> bool:
    """A hook on the model declares the type of its result, which then must not change."""
    return any(trees.callee(node) == "self.register_forward_hook" for node in program.setup)


def _acts_on(program: Program, node: ast.AST, data: Collection[str]) -> bool:
    # Where the operator is given Python numbers, the data belongs to some other operator.
    held = _data(program, trees.walk(node)) if data else set()
    has_tensor = not data or any(map(program.tensor, trees.walk(node)))
    return not has_tensor or set(data) <= held


def _data(program: Program, nodes: Sequence[ast.AST]) -> set[str]:
    calls = range(len(program.recording.get("calls", ())))
    values = (program.value(node, call) for node in nodes for call in calls)
    tensors = [value.tensor for value in values if value and value.tensor]
    named = {f"data:{dtype}" for dtype in map(features.named_dtype, nodes) if dtype}
    return named | {f"data:{word}" for tensor in tensors for word in _traits(tensor)}


def _traits(tensor: TensorValue) -> Iterator[str]:
    values = tensor.values or () if tensor.inexact else ()
    traits = {
        "0-d": not tensor.shape,
        "empty": not tensor.count,
        "strided": tensor.strides is not None,
        "requires-grad": tensor.requires_grad,
        "nan": any(map(cmath.isnan, values)),
        "inf": any(map(cmath.isinf, values)),
    }
    yield tensor.dtype
    # Reduction takes a failure to the plainest dtype that has it, so that is the one a cause names.
    yield from vocabulary.plainer_dtypes(tensor.dtype)
    yield from (word for word, holds in traits.items() if holds)
