"""Names what a reduced failure needs, so that two reductions of one bug get one cause."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchtrip.harness.reducer import (
    constructs,
    layout,
    neutral,
    operations,
    printing,
    swaps,
    trees,
    vocabulary,
)
from torchtrip.harness.reducer.passes import pinning
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.harness.reducer.search import Predicate, Search

# Each other operator costs a predicate call for every operator that the failure does need.
_SWAPS = 3
# The two ways to hand torch a function.
_BODIES = {"py:lambda", "py:closure"}
# What a feature implies. Naming these too would make causes differ by how a program is spelled.
_IMPLIED = {
    "py:buffer-rebind": {"py:buffer-write", "py:buffer"},
    "py:buffer-write": {"py:buffer"},
    "py:tied-buffer": {"py:buffer"},
    "py:nonlocal": {"py:closure"},
    "py:yield-from": {"py:yield"},
    "py:contextmanager": {"py:yield", "py:with"},
    "py:finally": {"py:try"},
    "py:setter": {"py:property"},
    "py:deleter": {"py:property"},
    "py:autograd-function": {"apply", "save_for_backward"},
    "py:autograd-grad": {"sum", "requires_grad", "enable_grad", "py:with"},
    "py:custom-op": {"py:f-string", "py:lambda"},
    "py:func-grad": {"sum", *_BODIES},
    **{f"py:func-{name}": _BODIES for name in ("vmap", "vjp", "jvp", "jacrev")},
    **dict.fromkeys(("py:checkpoint", "py:scan", "py:map-rows", "while_loop", "py:backward-hook"), _BODIES),
    **{word: {"py:with", "py:__exit__"} for word in ("py:__enter__", "autocast", "inference_mode")},
    "py:super": {"py:inheritance"},
    **{f"py:match-{kind}": {"py:match"} for kind in ("class", "mapping", "sequence")},
    "py:non-ascii-name": {"py:buffer", "py:parameter"},
}
_READS = ("getitem", "len", "py:list-index")
# Families that say nothing more once one of their operators is named.
_FAMILIES = {"py:view": vocabulary.VIEWS, "py:factory": vocabulary.FACTORIES}


def operators_of(needs: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for word in needs if ":" not in word)


def cause(source: str, predicate: Predicate, recorder: Recorder) -> tuple[str, ...]:
    """The operators and features that the failure of a reduced case needs. Never empty."""
    start = _program(source, recorder)
    search = Search(start, predicate)
    features = {need for need in sorted(start.needs) if ":" in need and _needs_feature(search, need)}
    present = operators_of(sorted(search.current.needs & start.needs))
    operators = {name for name in present if _needs_operator(search, name)}
    # A swap can take a feature with it, as when the option of an incidental operator goes.
    needed = operators | (features & search.current.needs)
    needed -= {implied for word in needed for implied in _IMPLIED.get(word, ())}
    needed -= {word for word, family in _FAMILIES.items() if operators & family}
    if needed & {word for word, _ in constructs.find(start.tree)}:
        needed -= _python_reads(start)
    if not operators and not any(word.startswith("py:") for word in needed):
        # Without this, a cause such as ("data:bool",) would claim every later failure on bools.
        needed |= {vocabulary.family(name) for name in present} or _library_classes(start)
    return tuple(sorted(needed or {"any:program"}))


def needs_its_values(source: str, predicate: Predicate, recorder: Recorder) -> bool:
    """Whether the failure goes once the case's tensors hold ordinary random numbers."""
    start = _program(source, recorder)
    return not Search(start, predicate).any_fails(pinning.redrawn(start))


def _program(source: str, recorder: Recorder) -> Program:
    tree = layout.with_full_torch_names(trees.parse(source))
    tree = trees.edit(tree, dict.fromkeys(filter(layout.is_main_block, tree.body)))
    return Program(printing.show(tree), recorder)


def _needs_feature(search: Search, need: str) -> bool:
    def neutralize(program: Program) -> Iterator[ast.Module]:
        return neutral.without_feature(program, need)

    if need.startswith("option:") and search.current.runs:
        # A keyword that cannot be left out names a required argument, which is only a way of spelling it.
        derived = map(search.current.derive, neutralize(search.current))
        if not any(program and program.runs for program in derived):
            return False
    while need in search.current.needs:
        before = _count(search.current, need)
        if not search.step(neutralize):
            return True
        if _count(search.current, need) >= before:
            return False
    return False


def _python_reads(program: Program) -> set[str]:
    """Words that only say how the case looks at a Python container, which any of several ways would do."""
    sites = [site for site in program.sites if site.need in _READS]
    on_tensors = {s.need for s in sites if any(map(program.tensor, operations.operands(s.node)[:1]))}
    return {site.need for site in sites} - on_tensors


def _count(program: Program, need: str) -> int:
    return sum(site.need == need for site in program.sites)


def _needs_operator(search: Search, name: str) -> bool:
    """Whether any use of the operator resists being swapped."""
    original = search.current
    for site in (site for site in original.sites if site.need == name):
        if not search.any_fails(swaps.other_operators(original, site, _SWAPS)):
            return True
    return False


def _library_classes(program: Program) -> set[str]:
    imported = {alias.asname or alias.name for alias in trees.every(ast.alias, program.tree)}
    built = (trees.callee(node) for node in program.setup)
    classes = [
        path for path in built if path.partition(".")[0] in imported and path.rpartition(".")[2][:1].isupper()
    ]
    return {f"class:{path.rpartition('.')[2]}" for path in classes[:1]}
