"""What the two catalogues of plain Python share: their values, what a result may be, and the case file."""

from __future__ import annotations

import ast
import collections
import functools
import re
from collections.abc import Iterator, Mapping, MappingView, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch

from torchtrip.generators.base import cache, sandbox
from torchtrip.generators.base.feature import without
from torchtrip.generators.base.journal import require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.program import printer
from torchtrip.generators.program.program import Owner
from torchtrip.generators.program.target import targets

_TENSORS = "x, y = torch.tensor([1.5, -2.0, 4.0]), torch.tensor([3.0, 0.5, -1.0])"
# Of the argument `n`, call by call. Dynamo makes it a symbol once it has changed, and then cannot fold it.
NUMBERS = (2, 3, -4)
_CLASSES = {
    "Item": """class Item:
    def __init__(self, rank, tag):
        self.rank, self.tag = rank, tag

    def __eq__(self, other):
        return self.rank == other.rank if isinstance(other, Item) else NotImplemented

    def __lt__(self, other):
        return self.rank < other.rank if isinstance(other, Item) else NotImplemented

    def __bool__(self):
        return self.rank > 0""",
    "Row": """class Row:
    def __init__(self, cells):
        self.cells = cells

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, at):
        return self.cells[at]""",
    "Point": 'Point = collections.namedtuple("Point", ["rank", "tag"])',
    "Stack": "class Stack(list):\n    pass",
    "Table": "class Table(dict):\n    def __missing__(self, key):\n        return [key]",
}
LONGEST = 16
# These print an address, or values that Dynamo does not have while it traces.
_UNSTEADY = re.compile(r" at 0x|tensor\(|<class|<built-in", re.IGNORECASE)


@dataclass(frozen=True)
class Step:
    # The source of each variable.
    variables: Mapping[str, str]
    # They leave a result in `r`.
    statements: Sequence[str]
    # The expressions that show what else they did.
    effects: Sequence[str]
    # The variable that the model's caller makes, if any. Dynamo guards it, and has to replay its changes.
    passed_in: str = ""


def suits(options: GeneratorOptions) -> bool:
    """Dynamo is the same under every backend, so only the cheapest gets these programs."""
    tags = [target.tags for target in targets(options.paths or ("compile:backend=eager",))]
    fits = any("backend=eager" in each and without("graph-breaks") not in each for each in tags)
    return fits and not (options.ops or options.only_ops) and bool(stock())


def stock() -> dict[str, list[str]]:
    return cache.load("python_values") or {}


@functools.lru_cache(maxsize=8192)
def compiled(text: str, mode: str = "eval") -> CodeType:
    return compile(text, "<case>", mode, dont_inherit=True)


def new_names() -> dict[str, Any]:
    names = {**sandbox.new_globals(), "n": NUMBERS[0]}
    exec(compiled("\n".join([_TENSORS, *_CLASSES.values()]), "exec"), names)
    return names


def described(value: Any) -> Any:
    """Plain data that tells it from any other value. Raises Reject if two runs may differ in it."""
    kind = type(value).__name__
    if isinstance(value, torch.Tensor):
        require(value.numel() <= LONGEST and not value.is_nested)
        return value.dtype, str(value.tolist())
    if isinstance(value, int | float | complex | str | bytes | bytearray | torch.dtype | None):
        text = repr(value)
        require(len(text) < 60 and not _UNSTEADY.search(text))
        return text
    if kind in ("Item", "Row"):
        return kind, described(vars(value))
    require(isinstance(value, list | tuple | dict | set | frozenset | range | collections.deque))
    require(len(value) <= LONGEST)
    if isinstance(value, set | frozenset):
        # Of 1 and 1.0, a set operation may keep either.
        require(all(type(member) in (int, str) for member in value))
        return "set", *sorted(map(described, value))
    if isinstance(value, dict):
        # A long key is an address, as in the memo of deepcopy.
        require(all(isinstance(key, int | float | str | None) and len(str(key)) < 10 for key in value))
        return kind, *map(described, value.items())
    return kind, *map(described, value)


def is_lazy(value: Any) -> bool:
    return isinstance(value, Iterator | MappingView)


def uses(name: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w\\.]){name}\b", text))


def _tidy(statement: str) -> str:
    """Without needless brackets."""
    text = ast.unparse(ast.parse(statement))
    return text if '"' in text or "\\'" in text else text.replace("'", '"')


def _function(step: Step, name: str) -> tuple[str, list[str]]:
    """Its source, and those of the model's inputs that it takes.

    After an error of its own, Dynamo silently runs the frame in eager, unless the program catches the error.
    So each step catches all, and has a function to itself, beyond which a graph break does no harm.
    """
    setup = [_tidy(f"{each} = {text}") for each, text in step.variables.items() if each != step.passed_in]
    handler = ["except Exception as error:", "    r = type(error).__name__"]
    tried = printer.indented([*map(_tidy, step.statements)])
    body = [*setup, "try:", *tried, *handler, f"return {', '.join(['r', *step.effects])}"]
    inputs = [each for each in "xyn" if uses(each, " ".join(body))]
    parameters = ", ".join(filter(None, [*inputs, step.passed_in]))
    return "\n".join([f"def {name}({parameters}):", *printer.indented(body)]), inputs


def source(steps: Sequence[Step], modules: Sequence[str], options: GeneratorOptions) -> str:
    require(steps)
    functions, body, given = [], [], {"x": "x", "y": "y"}
    for at, step in enumerate(steps, 1):
        function, inputs = _function(step, f"step{at}")
        functions.append(function)
        if uses("n", function):
            given["n"] = "n"
        if step.passed_in:
            inputs.append(f"given{at}")
            given[inputs[-1]] = _tidy(step.variables[step.passed_in])
        body.append(f"r{at} = step{at}({', '.join(inputs)})")
    # Dynamo leaves a frame with no operator to Python, and so also what follows the last graph break.
    body.append(f"return x + y, {', '.join(f'r{at + 1}' for at in range(len(steps)))}")
    forward = "\n".join([f"def forward(self, {', '.join(given)}):", *printer.indented(body)])
    call = f"({printer.listed('(', [*given.values()], ')')}, {{}})"
    if uses("n", call):
        call += f" for n in {NUMBERS}"
    calls = "\n".join(["def get_calls():", *printer.indented([_TENSORS, f"return [{call}]"])])
    definitions = [*functions, printer.module_class(Owner("Model"), forward), calls]
    classes = [text for name, text in _CLASSES.items() if uses(name, " ".join(definitions))]
    settings = ["NO_GRAD = True"] if "no-grad" in options.enable else []
    imports = [f"import {name}\n" for name in sorted({*modules} - {"torch", *sandbox.MODULES})]
    return "".join(imports) + printer.case_file(settings, [*classes, *definitions])


def chunks(items: Sequence[Any], size: int) -> list[tuple[Any, ...]]:
    return [tuple(items[at : at + size]) for at in range(0, len(items), size)]
