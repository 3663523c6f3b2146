"""Takes a known cause out of an unreduced program, to see whether anything else is wrong with it."""

from __future__ import annotations

import ast
import cmath
from collections.abc import Collection, Iterator, Sequence

from torchtrip.harness.reducer import causes, features, layout, neutral, printing, swaps, trees, vocabulary
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.oracles.recording_tensors import TensorValue

# Features of one operator's own use, as opposed to those that may be anywhere in the program.
_LOCAL = ("py:int-arithmetic", "py:scalar-left", "py:bool-scalar", "option:")
# So many programs have these that taking them out would hide other bugs. They go only as a last resort.
_COMMON = ("py:in-place", "py:view", "py:factory", "py:if", "py:for", "py:buffer", "py:parameter")
_SETTINGS = ("data:training", "data:no-grad", "data:dynamic-dims")


def without(source: str, key: Sequence[str], recorder: Recorder) -> str | None:
    """The program with its uses of `key` neutralized. None if it lacks some of them, or cannot run without."""
    written = {word for word in key if not _is_data(word) and not word.startswith("any:")}
    tree = layout.with_full_torch_names(trees.parse(source))
    if not written <= {site.need for site in features.sites(tree)}:
        return None
    program = Program(printing.show(tree), recorder)
    data = set(filter(_is_data, key))
    if not data <= program.needs and not data <= program.needs | _data(program, trees.walk(*program.running)):
        return None
    for edited in _candidates(program, key, data):
        # Not swept: what fed the known bug may have one of its own.
        candidate = program.from_text(printing.show(edited))
        if candidate and candidate.source != program.source and candidate.runs:
            return candidate.source
    return None


def _is_data(word: str) -> bool:
    return word.startswith("data:") and word not in _SETTINGS


def _candidates(program: Program, key: Sequence[str], data: set[str]) -> Iterator[ast.Module]:
    names = causes.operators_of(key)
    families = [word for word in key if word.startswith("any:")]
    if not names and not families:
        for need in sorted(key, key=lambda word: (not word.startswith("py:"), word in _COMMON)):
            yield from neutral.without_feature(program, need)
        return
    local = {word for word in key if word.startswith(_LOCAL)}
    uses: dict[str, list[ast.AST]] = {}
    for site in program.sites:
        if site.is_operator and (
            site.need in names or "any:operator" in families or vocabulary.family(site.need) in families
        ):
            if len(names) > 1 or local <= {other.need for other in program.sites if other.node is site.node}:
                nodes = swaps.applications(program, site)
                found = [node for node in nodes if len(names) > 1 or _acts_on(program, node, data)]
                uses.setdefault(site.need if names else "", []).extend(found if nodes else [site.node])
    # One operator of several is enough to stop the bug, and the least used one hides the least else.
    for nodes in sorted(filter(None, uses.values()), key=len):
        if tree := neutral.recorded(program, nodes):
            yield tree
        if all(map(vocabulary.layer_operator, nodes)):
            yield program.edit(dict.fromkeys(nodes, trees.expression("torch.nn.Identity()")))


def _acts_on(program: Program, node: ast.AST, data: Collection[str]) -> bool:
    # Where the operator is given Python numbers, the data belongs to some other operator.
    held = _data(program, trees.walk(node)) if data else set()
    has_tensor = not data or any(map(program.tensor, trees.walk(node)))
    return not has_tensor or set(data) <= held


def _data(program: Program, nodes: Sequence[ast.AST]) -> set[str]:
    tensors = filter(None, map(program.tensor, nodes))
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
    yield from (word for word, holds in traits.items() if holds)
    # Reduction moves a dtype towards the plainest of its family, so a key may name that one.
    yield from (
        plainer
        for plainer in vocabulary.plainer_dtypes(tensor.dtype)
        if "int" in plainer and "int" in tensor.dtype
    )
