"""How large a case is, and the order in which the reducer prefers one to another."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import NamedTuple

from torchtrip.harness import needs
from torchtrip.harness.case_file import split_main_block
from torchtrip.harness.needs import Need
from torchtrip.harness.reducer import features, layout, naming, trees, vocabulary


@dataclass(frozen=True, order=True, kw_only=True)
class Size:
    """Compares by operators, then statements, then lines. A `__main__` block does not count."""

    operators: int
    statements: int
    lines: int


class Weight(NamedTuple):
    """Every accepted step lowers this, which is why reduction ends."""

    operators: int
    statements: int
    oddness: int
    nodes: int
    magnitude: int
    untidy_names: int


def size(source: str) -> Size:
    tree = trees.parse(source)
    text = split_main_block(source)[0].rstrip()
    tree = trees.edit(tree, dict.fromkeys(filter(layout.is_main_block, tree.body)))
    operators = sum(site.is_operator for site in features.sites(layout.with_full_torch_names(tree)))
    return Size(operators=operators, statements=_statements(trees.walk(tree)), lines=text.count("\n") + 1)


def weigh(tree: ast.Module, sites: list[features.Site]) -> Weight:
    nodes = trees.walk(tree)
    # Pins are scaffolding, to be traded for a short literal even where that has more nodes.
    pins = sum(trees.last_name(node) == "manual_seed" for node in nodes)
    return Weight(
        sum(site.is_operator for site in sites),
        _statements(nodes),
        sum(_oddness(site.need) for site in sites) + pins,
        len(nodes) + sum(isinstance(node, ast.ExceptHandler) and bool(node.name) for node in nodes),
        sum(_magnitude(node.value) for node in nodes if isinstance(node, ast.Constant)),
        sum(len(renaming.old) for renaming in naming.renamings(tree)),
    )


def _statements(nodes: list[ast.AST]) -> int:
    return sum(
        isinstance(n, ast.stmt) and not isinstance(n, ast.Pass) and not layout.is_docstring(n) for n in nodes
    )


def _oddness(need: Need) -> int:
    if need in vocabulary.PLAIN:
        return vocabulary.PLAIN.index(need)
    if need == needs.GRAPH_BREAK:
        # The other ways to break a graph give way to this one.
        return 9
    return 10 + (vocabulary.DTYPE_ORDER.index(need.name) if need in needs.DTYPES else 0)


def _magnitude(value: object) -> int:
    if isinstance(value, int):
        return min(abs(value), 10**6) + len(str(value))
    if isinstance(value, float):
        digits = f"{value:.15e}".partition("e")[0].rstrip("0")
        return 0 if value in (0.0, 1.0, 2.0) else 1 if value == 1e10 else len(digits)
    return len(value) if isinstance(value, str) else 0
