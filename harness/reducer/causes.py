"""Names what a reduced failure needs, so that two reductions of one bug get one cause."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from torchtrip.harness import needs
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import (
    constructs,
    features,
    layout,
    operations,
    printing,
    removers,
    swaps,
    trees,
    vocabulary,
)
from torchtrip.harness.reducer.passes import pinning
from torchtrip.harness.reducer.program import Program, Recorder
from torchtrip.harness.reducer.search import Predicate, Search

# Each other operator costs a predicate call for every operator that the failure does need.
_SWAPS = 3
_READS = ("getitem", "len", needs.LIST_INDEX)
# Beside another function, these only spell its operand or read its result.
_CONSTRUCTORS = {"list", "tuple", "dict", "range"}
# Families that say nothing more once one of their operators is named.
_FAMILIES = {needs.VIEW: vocabulary.VIEWS, needs.FACTORY: vocabulary.FACTORIES}


def cause(source: str, predicate: Predicate, recorder: Recorder) -> tuple[str, ...]:
    """The operators and features that the failure of a reduced case needs. Never empty."""
    start = _program(source, recorder)
    search = Search(start, predicate)
    conditions = {
        need for need in sorted(start.needs) if not need.is_operator and _needs_feature(search, need)
    }
    present = sorted(need for need in search.current.needs & start.needs if need.is_operator)
    operators = {name for name in present if _needs_operator(search, name)}
    # A swap can take a feature with it, as when the option of an incidental operator goes.
    needed = operators | (conditions & search.current.needs)
    needed -= {needs.named(implied) for need in needed for implied in need.implies}
    needed -= {need for need, members in _FAMILIES.items() if operators & members}
    if needed & {need for need, _ in constructs.find(start.tree)}:
        needed -= _python_reads(start)
    if not operators and not any(need.family == "py" for need in needed):
        kinds = {
            needs.ANY_ARITHMETIC if name in vocabulary.ARITHMETIC else needs.ANY_OPERATOR for name in present
        }
        needed |= kinds or _library_classes(start)
    return tuple(sorted(map(str, needed or {needs.ANY_PROGRAM})))


def needs_its_values(source: str, predicate: Predicate, recorder: Recorder) -> bool:
    """Whether the failure goes once the case's tensors hold ordinary random numbers."""
    start = _program(source, recorder)
    return not Search(start, predicate).any_fails(pinning.redrawn(start))


def repeats(source: str, cause: Iterable[str]) -> bool:
    """Whether a reduced case still calls a telling operator of its cause more than once."""
    sites = features.sites(layout.with_full_torch_names(trees.parse(split_main_block(source)[0])))
    calls = Counter(site.need for site in sites if site.is_operator)
    return any(calls[name] > 1 for name in map(needs.named, cause) if name not in vocabulary.UNREMARKABLE)


def unnamed_calls(source: str, cause: Iterable[str]) -> tuple[str, ...]:
    """The functions of Python and torch that a reduced case still calls, and that no need is named after."""
    tree = layout.with_full_torch_names(trees.parse(split_main_block(source)[0]))
    running, hook = layout.running_functions(tree), layout.hook(tree)
    calls = list(filter(_is_library_call, trees.every(ast.Call, *running)))
    calls += [call for call in trees.every(ast.Call, hook) if "." in trees.callee(call)] if hook else []
    named = {site.node for site in features.sites(tree) if site.need != needs.CONTAINER_METHOD}
    named |= {line.exc for line in trees.every(ast.Raise, *running) if line.exc}
    named |= {
        loop.iter
        for loop in trees.walk(*running)
        if isinstance(loop, ast.For | ast.comprehension) and trees.callee(loop.iter) == "range"
    }
    names = {_function_name(call) for call in calls if call not in named and trees.number(call) is None}
    names -= {"super", *(function.name for function in trees.every(ast.FunctionDef, tree))}
    if needs.operators(cause) or names - _CONSTRUCTORS:
        names -= _CONSTRUCTORS
    return tuple(sorted(names))


def _is_library_call(call: ast.Call) -> bool:
    path = trees.callee(call)
    is_method = isinstance(call.func, ast.Attribute) and call.func.attr in vocabulary.CONTAINER_METHODS
    return is_method or path in vars(builtins) or path.startswith(("torch.", "collections."))


def _function_name(call: ast.Call) -> str:
    """An operator of any namespace goes by its name, and not by its overload."""
    operator = re.match(r"torch\.ops\.\w+\.(\w+)", trees.callee(call))
    return operator[1] if operator else trees.last_name(call)


def without_each(source: str, names: Iterable[str], recorder: Recorder) -> Iterator[str]:
    """For each need that can go, the case without it. An operator leaves what it returned in its place."""
    start = _program(source, recorder)
    for name in names:
        derived = map(start.derive, removers.without(start, needs.named(name)))
        if found := next((each for each in derived if each and each.runs and name not in each.needs), None):
            yield found.source


def _program(source: str, recorder: Recorder) -> Program:
    tree = layout.with_full_torch_names(trees.parse(source))
    tree = trees.edit(tree, dict.fromkeys(filter(layout.is_main_block, tree.body)))
    return Program(printing.show(tree), recorder)


def _needs_feature(search: Search, need: Need) -> bool:
    def remove(program: Program) -> Iterator[ast.Module]:
        return removers.without(program, need)

    if need.family == "option" and search.current.runs:
        # A keyword that cannot be left out names a required argument, which is only a way of spelling it.
        derived = map(search.current.derive, remove(search.current))
        if not any(program and program.runs for program in derived):
            return False
    while need in search.current.needs:
        before = search.current.count(need)
        if not search.step(remove):
            return True
        if search.current.count(need) >= before:
            return False
    return False


def _python_reads(program: Program) -> set[Need]:
    """Needs that only say how the case looks at a Python container, which any of several ways would do."""
    sites = [site for site in program.sites if site.need in _READS]
    on_tensors = {s.need for s in sites if any(map(program.tensor, operations.operands(s.node)[:1]))}
    return {site.need for site in sites} - on_tensors


def _needs_operator(search: Search, name: str) -> bool:
    """Whether any use of the operator resists being swapped."""
    original = search.current
    for site in (site for site in original.sites if site.need == name):
        if not search.any_fails(swaps.other_operators(original, site, _SWAPS)):
            return True
    return False


def _library_classes(program: Program) -> set[Need]:
    imported = {alias.asname or alias.name for alias in trees.every(ast.alias, program.tree)}
    built = (trees.callee(node) for node in program.setup)
    classes = [
        path for path in built if path.partition(".")[0] in imported and path.rpartition(".")[2][:1].isupper()
    ]
    return {needs.library_class(path.rpartition(".")[2]) for path in classes[:1]}
