"""What a script has done to a module since it was built."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch

from torchtrip.oracles.compat import dispatch, user_state
from torchtrip.oracles.diagnose.source_printer import SourcePrinter
from torchtrip.oracles.eager import trees
from torchtrip.oracles.script.running import Script


class Part(NamedTuple):
    # The submodule that has it, as `named_modules` names that.
    owner: str
    # "child", "attribute", "weight" or "requires_grad". For a hook, the method that registers it.
    kind: str
    name: str


# Equal for a module and its copy, and different once a part is another.
Looks = dict[Part, Any]


def parts(module: torch.nn.Module) -> Iterator[tuple[Part, Any]]:
    for path, each in module.named_modules():
        yield from ((Part(path, "child", name), child) for name, child in each.named_children())
        for name, value in vars(each).items():
            if name not in dispatch.module_internals() and not user_state.is_set_by_compile(name):
                yield Part(path, "attribute", name), value
        own = {"recurse": False, "remove_duplicate": False}
        for name, weight in (*each.named_parameters("", **own), *each.named_buffers("", **own)):
            yield Part(path, "weight", name), weight
            yield Part(path, "requires_grad", name), weight.requires_grad
        for position, (method, hook) in enumerate(user_state.hooks(each)):
            yield Part(path, method, str(position)), hook


def look(value: Any, exact: bool = False) -> tuple[Any, ...]:
    """With `exact`, a tensor looks different once it is replaced or written to."""

    def outline(node: Any) -> Any:
        if not isinstance(node, torch.Tensor):
            return repr(node)
        if torch.nn.parameter.is_lazy(node):
            return "lazy"
        writes = exact and (id(node), node.is_inference() or dispatch.write_count(node))
        return node.dtype, node.shape, node.layout == torch.strided and node.stride(), writes

    return tuple(outline(node) for _, node in trees.walk(value))


def member(owner: str, path: str) -> str:
    """The expression for a submodule or an attribute, from its dotted name."""
    for name in filter(None, path.split(".")):
        owner += f".{name}" if name.isidentifier() else f"[{name if name.isdigit() else repr(name)}]"
    return owner


class Births(SourcePrinter):
    """Also knows how each module looked when its constructor returned."""

    def __init__(self, script: Script) -> None:
        super().__init__()
        self.script = script
        self.born: dict[int, Looks] = {}
        self._constructing: dict[FrameType, torch.nn.Module] = {}

    def _on_event(self, frame: FrameType, event: str, returned: object) -> None:
        known = len(self._built)
        super()._on_event(frame, event, returned)
        if event == "call":
            self.script.note(frame)
            if len(self._built) > known:
                self._constructing[frame] = frame.f_locals[frame.f_code.co_varnames[0]]
        elif event == "return" and frame in self._constructing:
            module = self._constructing.pop(frame)
            # A constructor that has raised may have left no module to look at.
            if hasattr(module, "training"):
                self.born[id(module)] = self.looks(module)
        elif (
            event == "return"
            and frame.f_code is copy.deepcopy.__code__
            and id(frame.f_locals["x"]) in self.born
        ):
            self.born[id(returned)] = self.born[id(frame.f_locals["x"])]

    def looks(self, module: torch.nn.Module, exact: bool = False) -> Looks:
        found: Looks = {}
        first: dict[int, Part] = {}
        for part, value in parts(module):
            if part.kind == "child":
                # A copy has the very same record of its constructor's arguments.
                found[part] = id(self._built[id(value)][1]) if id(value) in self._built else type(value)
            elif part.kind == "weight":
                found[part] = look(value, exact), first.setdefault(id(value), part)
            else:
                found[part] = look(value, exact)
        return found
