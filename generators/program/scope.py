"""The body of one function. Each statement runs on real tensors as it is written, which proves it valid."""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.catalogue.op_template import MAX_RANK
from torchtrip.generators.program import memory, names
from torchtrip.generators.program.program import Owner, Program

INDENT = "    "
_MAX_ELEMENTS = 20_000
_MAX_UNPACKED = 4
_LETTER = r"[0-9A-Za-z_\x80-\U0010ffff]"
# A mention of a variable's values: not an attribute, a keyword or a target, nor a question about its shape.
_READ = re.compile(
    rf"(?<!{_LETTER})(?<!\.)(?<!_like\()(?<!len\(){_LETTER}+"
    rf"(?!{_LETTER}| ?=[^=]|\.(?:size|shape|dim|numel|device|dtype|new_\w+)\b)"
)


@dataclass(eq=False)
class Variable:
    # An identifier, or an expression such as `self.weight` or `items[0]`.
    name: str
    value: Any
    # Whether its value has gone anywhere since it last changed. The others are returned.
    read: bool = True
    # A sealed one is only returned: its shape depends on values, or it is no tensor or number.
    sealed: bool = False


class Scope:
    def __init__(
        self, program: Program, owner: Owner | None, parent: Scope | None = None, pure: bool = False
    ):
        """A pure scope writes only to tensors of its own making, so it is safe in a fork."""
        self.program, self.chooser, self.journal = program, program.chooser, program.journal
        self.owner = owner
        self.depth: int = parent.depth + 1 if parent else 0
        self.pure: bool = pure or bool(parent and parent.pure)
        self.parameters: list[Variable] = []
        self.variables: list[Variable] = []
        self.lines: list[str] = []
        self.taken: list[str] = []
        self.indent = 0
        # Through the builtins, later definitions become visible here too.
        self._names: dict[str, Any] = {"__builtins__": program.globals, "self": owner and owner.instance}

    @property
    def is_entry(self) -> bool:
        return self.depth == 0

    def tensors(self) -> list[Variable]:
        """The operands on offer, the latest first."""
        return [v for v in reversed(self.variables) if isinstance(v.value, torch.Tensor) and not v.sealed]

    def numbers(self, *types: type) -> list[Variable]:
        return [v for v in reversed(self.variables) if type(v.value) in types and not v.sealed]

    def choose(self, candidates: Sequence[Variable]) -> Variable:
        """Mostly one that nothing has read yet, so that programs are deep and return few results."""
        require(candidates)
        unread = [variable for variable in candidates if not variable.read]
        return self.chooser.pick(unread if unread and not self.chooser.chance(0.2) else candidates)

    def is_writable(self, tensor: torch.Tensor) -> bool:
        if self.pure:
            given = [v.value for v in self.parameters if isinstance(v.value, torch.Tensor)]
            if memory.shares(tensor, given + self.program.state):
                return False
        return not memory.shares(tensor, self.program.read_only)

    def evaluate(self, expression: str) -> Any:
        return sandbox.evaluate(expression, self._names)

    def write(self, *lines: str) -> None:
        """Add lines without running them."""
        for line in lines:
            self.journal.append(self.lines, INDENT * self.indent + line)
            mentioned = _READ.findall(line)
            for variable in self.variables:
                if not variable.read and variable.name in mentioned:
                    self.journal.assign(variable, "read", True)

    def run(self, *lines: str) -> None:
        sandbox.execute("\n".join(lines), self._names)
        self.write(*lines)

    def trial(self, text: str) -> dict[str, Any]:
        """Run statements as the body of a function, so that closures work, and return its variables."""
        known = sorted((set(re.findall(r"\w+", text)) & set(self._names)) - {"__builtins__"})
        body = textwrap.indent(f"{text}\nreturn locals()", INDENT)
        names = dict(self._names)
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            sandbox.execute(f"def _trial({', '.join(known)}):\n{body}", names)
            made: dict[str, Any] = sandbox.evaluate(f"_trial({', '.join(known)})", names)
        return made

    def name(self, stems: str = names.LOCALS) -> str:
        return names.fresh(self.program, self.taken, stems)

    def let(self, name: str, value: Any) -> Variable:
        """Give a name a value without offering it as an operand, as for a loop variable."""
        self._names[name] = value
        return Variable(name, value)

    def offer(self, name: str, value: Any, *, read: bool = False, sealed: bool = False) -> Variable:
        variable = Variable(name, value, read, sealed)
        self._names[name] = value
        self.journal.append(self.variables, variable)
        return variable

    def peek(self, expression: str) -> Variable:
        """An expression as an operand, with no statement of its own."""
        return Variable(expression, self.evaluate(expression))

    def bind(self, expression: str, value: Any = None, *, sealed: bool = False) -> Variable:
        """Write `name = expression`, unpacking a few tensors if it gives several. Returns the first."""
        value = self.evaluate(expression) if value is None else value
        if isinstance(value, list | tuple):
            require(value)
            if len(value) == 1 or len(value) > _MAX_UNPACKED or self.program.policy.varies(len(value)):
                at = self.chooser.pick((0, -1))
                return self.bind(f"{expression}[{at}]", value[at], sealed=sealed)
        values = list(value) if isinstance(value, list | tuple) else [value]
        require(all(map(is_ordinary, values)) and not self.indent and (self.is_entry or not sealed))
        targets = [self.name() for _ in values]
        self.write(f"{', '.join(targets)} = {expression}")
        bound = [self.offer(name, item, sealed=sealed) for name, item in zip(targets, values, strict=True)]
        return bound[0]

    def rebind(self, variable: Variable, expression: str, value: Any = None) -> None:
        """Write `variable = expression`, which must keep its shape and dtype."""
        before, value = variable.value, self.evaluate(expression) if value is None else value
        require(is_like(value, before))
        if not self.is_writable(before) or memory.overlaps_itself(before) or self._hides_alias(variable):
            # Where a branch is skipped, the name still means the old tensor.
            self.journal.append(self.program.read_only, value)
        self.write(f"{variable.name} = {expression}")
        self.let(variable.name, value)
        self.journal.on_rejection(lambda: self.let(variable.name, before))
        self.journal.assign(variable, "value", value)
        self.journal.assign(variable, "read", False)

    def has_alias(self, variable: Variable) -> bool:
        return memory.shares(variable.value, [v.value for v in self.tensors() if v is not variable])

    def _hides_alias(self, variable: Variable) -> bool:
        return self.indent > 0 and self.has_alias(variable)

    def touch(self, tensor: torch.Tensor) -> None:
        """After a write, every local alias has to be read again. Inputs and buffers are observed anyway."""
        for variable in self.tensors():
            local = variable.name.isidentifier() and variable not in self.parameters
            if local and memory.shares(variable.value, [tensor]):
                self.journal.assign(variable, "read", False)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        """The body runs once as it is written, whatever the header says. It must keep every shape."""
        self.write(header)
        self.indent += 1
        try:
            yield
        finally:
            self.indent -= 1

    def nested(self, owner: Owner | None, arguments: Sequence[Variable], *, pure: bool = False) -> Scope:
        """The scope of a function that this one will call with `arguments`."""
        if self.depth >= 3:
            raise Reject
        inner = Scope(self.program, owner, self, pure)
        for argument in arguments:
            stems = names.INPUTS if isinstance(argument.value, torch.Tensor) else "n"
            inner.parameters.append(inner.offer(inner.name(stems), argument.value))
        return inner

    def results(self) -> list[Variable]:
        """What the function has to return for all its work to show."""
        unread = [variable for variable in self.variables if not variable.read]
        made = [variable for variable in unread if variable not in self.parameters or not self.is_entry]
        found = made or [v for v in self.tensors() if v.name.isidentifier()][:1] or self.tensors()[:1]
        require(found)
        return found


def is_ordinary(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    small = value.numel() <= _MAX_ELEMENTS and value.dim() <= MAX_RANK
    return small and value.layout == torch.strided and value.dtype != torch.complex32


def is_like(value: Any, model: torch.Tensor) -> bool:
    return is_ordinary(value) and value.shape == model.shape and value.dtype == model.dtype
