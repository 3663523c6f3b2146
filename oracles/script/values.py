"""Spells the live objects of a script as statements that build them again."""

from __future__ import annotations

import abc
import contextlib
import copyreg
import dataclasses
import enum
import inspect
import re
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.diagnose.source_printer import SourcePrinter, Unprintable
from torchtrip.oracles.eager import trees
from torchtrip.oracles.script import modules, tensors
from torchtrip.oracles.script.modules import Births, Looks

# Of all tensors together. Each byte takes two in the source, and a case file may have 5 MB.
MOST_BYTES = 2_000_000
TOO_LARGE = f"values beyond the first {MOST_BYTES / 1e6:g} MB are random ones"

_TEMPORARY = re.compile(r"_torchtrip_\d+_")
_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)


@dataclasses.dataclass
class Block:
    """Statements, and by id the expression for each object that they have built."""

    lines: list[str] = dataclasses.field(default_factory=list)
    # The object is kept, so that no other gets its id.
    known: dict[int, tuple[str, Any]] = dataclasses.field(default_factory=dict)
    # For each tensor that shares memory with another, the tensor that it is written as a view of.
    roots: dict[int, torch.Tensor] = dataclasses.field(default_factory=dict)


class Values(SourcePrinter, abc.ABC):
    """Each object that can be shared gets a temporary variable. `tidied` removes the needless ones."""

    def __init__(self, births: Births, exact: bool) -> None:
        super().__init__()
        self.births, self.exact = births, exact
        self._built = births._built
        self.top = self.block = Block()
        self.gaps: dict[str, None] = {}
        self._room, self._count = MOST_BYTES, 0

    @abc.abstractmethod
    def defined(self, value: Any) -> str | None:
        """The name of a function or a class of the script."""

    @abc.abstractmethod
    def assigned(self, value: Any) -> str | None:
        """The expression with which the script made an object."""

    @contextlib.contextmanager
    def writing(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def temporary(self, value: Any, text: str) -> str:
        self._count += 1
        name = f"_torchtrip_{self._count}_"
        self.block.lines.append(f"{name} = {text}")
        self.block.known[id(value)] = name, value
        return name

    def assign(self, target: str, value: Any) -> None:
        """A new object is built under this name."""
        block, is_new = self.block, id(value) not in self.block.known
        text = self.source(value)
        if is_new and _TEMPORARY.fullmatch(text):
            block.lines[:] = [line.replace(text, target) for line in block.lines]
            block.known.update({k: (name.replace(text, target), v) for k, (name, v) in block.known.items()})
        elif text != target:
            block.lines.append(f"{target} = {text}")

    def share_memory(self, value: Any) -> None:
        for group in trees.sharing_memory(value):
            self.block.roots.update(dict.fromkeys(map(id, group), tensors.root_of(group)))

    def source(self, value: Any) -> str:
        value = uncompiled(value)
        if id(value) in self.block.known:
            return self.block.known[id(value)][0]
        if callable(value) and (name := self.defined(value)):
            return name
        if isinstance(value, type) and self.block is not self.top:
            # All calls must share a class that the script makes with a function, such as `namedtuple`.
            with self.writing(self.top):
                return self.source(value)
        written, known = len(self.block.lines), dict(self.block.known)
        try:
            return self._spelled(value)
        except Unprintable as error:
            if self.block is not self.top:
                self.block.lines[written:], self.block.known = [], known
            if text := self.assigned(value):
                return self.temporary(value, text)
            raise Unprintable(*error.args or [f"an object of the class {type(value).__name__}"]) from None

    def _spelled(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            return self.temporary(value, self._tensor(value))
        if isinstance(value, torch.nn.Module):
            return self._module(value)
        if isinstance(value, enum.Enum):
            return f"{self.source(kind)}.{value.name}"
        if inspect.ismethod(value):
            return f"{self.source(value.__self__)}.{value.__name__}"
        if kind is torch.Size:
            return repr(value)
        if kind in (bytes, range, torch.layout) or value is ...:
            return repr(value)
        if kind is torch.device:
            return f"torch.device({str(value)!r})"
        if kind.__module__ == "numpy" and hasattr(value, "tolist") and hasattr(value, "shape"):
            self.imports.add("import numpy")
            array = f"numpy.array({self.source(value.tolist())}, dtype={str(value.dtype)!r})"
            return array if kind.__name__ == "ndarray" else f"{array}[()]"
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return f"{self.source(kind)}({', '.join(map(self.source, value))})"
        if kind is list:
            return self.temporary(value, f"[{', '.join(map(self.source, value))}]")
        if kind is dict:
            items = (f"{self.source(key)}: {self.source(item)}" for key, item in value.items())
            return self.temporary(value, f"{{{', '.join(items)}}}")
        if callable(value) and isinstance(value, Hashable) and (name := torch.overrides.resolve_name(value)):
            return str(name if name.startswith("torch.") else f"torch.ops.{name}")
        with contextlib.suppress(Unprintable):
            return super().source(value)
        return self._object(value)

    def _object(self, value: Any) -> str:
        """As pickle would build it."""
        try:
            recipe: list[Any] = [*value.__reduce_ex__(4), None, None, None, None]
        except TypeError:
            raise Unprintable from None
        build, arguments, state, items, pairs = recipe[:5]
        if not callable(build) or isinstance(value, type) or inspect.isroutine(value):
            raise Unprintable
        if dataclasses.is_dataclass(value) and not hasattr(value, "__post_init__"):
            given = (
                f"{f.name}={self.source(getattr(value, f.name))}" for f in dataclasses.fields(value) if f.init
            )
            return self.temporary(value, f"{self.source(type(value))}({', '.join(given)})")
        is_blank = build is vars(copyreg)["__newobj__"]
        maker = f"{self.source(arguments[0])}.__new__" if is_blank else self.source(build)
        name = self.temporary(value, f"{maker}({', '.join(map(self.source, arguments))})")
        if state and hasattr(value, "__setstate__"):
            self.say(f"{name}.__setstate__({self.source(state)})")
        elif state:
            for table in filter(None, state if isinstance(state, tuple) else [state]):
                for key, item in table.items():
                    self.say(f"object.__setattr__({name}, {key!r}, {self.source(item)})")
        for item in items or ():
            self.say(f"{name}.append({self.source(item)})")
        for key, item in pairs or ():
            self.say(f"{name}[{self.source(key)}] = {self.source(item)}")
        return name

    def say(self, line: str) -> None:
        self.block.lines.append(line)

    def data(self, x: torch.Tensor) -> str:
        is_exact = self.exact and x.nbytes <= self._room
        self._room -= x.nbytes if is_exact else 0
        if self.exact and not is_exact:
            self.gaps[TOO_LARGE] = None
        text = tensors.data_source(x, is_exact)
        is_implied = x.dtype == torch.float32 != torch.get_default_dtype()
        return f"({text}).float()" if is_implied else text

    def _tensor(self, x: torch.Tensor) -> str:
        if x.is_nested or x.is_quantized or x.is_meta or x.is_mkldnn or hasattr(x, "__tensor_flatten__"):
            raise Unprintable
        if isinstance(x, torch.nn.Parameter):
            return f"torch.nn.Parameter({self.data(x)}{'' if x.requires_grad else ', requires_grad=False'})"
        root = self.block.roots.get(id(x), x)
        if root is not x:
            text = self.source(root) + tensors.view_source(root, x)
            if root.requires_grad and not x.is_leaf:
                return text
            text += ".detach()" if root.requires_grad else ""
        elif x.layout != torch.strided:
            text = f"({self.data(x.to_dense())}).to_sparse(layout={x.layout})"
        elif type(x) is not torch.Tensor:
            text = f"({self.data(x.as_subclass(torch.Tensor))}).as_subclass({self.source(type(x))})"
        else:
            text = f"({self.data(x.conj())}).conj()" if x.is_conj() else self.data(x)
        if x.requires_grad:
            # Only a tensor that is no leaf may be written to.
            text = f"({text}).requires_grad_(){'' if x.is_leaf else '.clone()'}"
        return text

    def _module(self, module: torch.nn.Module) -> str:
        if id(module) not in self.births.born:
            raise Unprintable
        names = [name for name, _ in module.named_children()]
        if type(module) is torch.nn.Sequential and not all(map(str.isdigit, names)):
            self.imports.add("import collections")
            arguments = [f"collections.OrderedDict({self.source(dict(module.named_children()))})"]
        else:
            arguments = self.arguments(module)
        text, before = f"{self._name(type(module))}({', '.join(arguments)})", self.births.born[id(module)]
        now = self.births.looks(module)
        if type(module) in _CONTAINERS:
            # It is spelled by the children that it has now, each with its own changes.
            before = {**before, **{p: look for p, look in now.items() if p.owner or p.kind == "child"}}
        floats = {p: x for p, x in modules.parts(module) if p.kind == "weight" and x.is_floating_point()}
        dtypes = {x.dtype for x in floats.values()}
        cast = [p for p in floats if p in before and before[p][0][0][0] not in dtypes]
        if cast and len(dtypes) == 1:
            text += f".to({dtypes.pop()})"
            before = {**before, **{p: now[p] for p in cast if _but_dtype(before[p]) == _but_dtype(now[p])}}
        name = self.temporary(module, text)
        self.changes(name, module, before, now, all_weights=self.exact)
        return name

    def changes(
        self, name: str, module: torch.nn.Module, before: Looks, now: Looks, all_weights: bool = False
    ) -> None:
        """The statements that take a module from one look to another."""
        known, replaced = self.block.known, list[str]()
        for part, value in modules.parts(module):
            owner = modules.member(name, part.owner)
            target, is_changed = modules.member(owner, part.name), before.get(part) != now[part]
            if any(f"{part.owner}.".startswith(path) for path in replaced):
                continue
            if part.kind == "weight":
                is_tied = now[part][1] != part
                if part not in before and not isinstance(value, torch.nn.Parameter):
                    self.say(f"{owner}.register_buffer({part.name!r}, {self.source(value)})")
                elif part not in before or (is_tied and before[part][1] != now[part][1]):
                    self.say(f"{target} = {self.source(value)}")
                elif not is_tied and (is_changed or (all_weights and self._is_wanted(value))):
                    self.say(f"{target}.data = {self.data(value)}")
                known.setdefault(id(value), (target, value))
            elif part.kind == "child" and not is_changed:
                known.setdefault(id(value), (target, value))
            elif part.kind in ("child", "attribute"):
                if is_changed or (all_weights and torch.is_tensor(value) and self._is_wanted(value)):
                    self.say(f"{target} = {self.source(value)}")
                    replaced.append(f"{part.owner}.{part.name}.".lstrip("."))
            elif is_changed and part.kind == "requires_grad":
                self.say(f"{target}.requires_grad_({value})")
            elif is_changed:
                self.say(f"{owner}.{part.kind.format(self.source(value))}")

    def _is_wanted(self, weight: torch.Tensor) -> bool:
        """Where there is no room for a weight, its constructor's values are the best stand-in."""
        if id(weight) not in self.block.known and weight.nbytes > self._room:
            self.gaps[TOO_LARGE] = None
        return id(weight) not in self.block.known and weight.nbytes <= self._room

    def modes(self, name: str, module: torch.nn.Module, before: dict[str, bool], usual: bool = True) -> None:
        """`before` says which submodules were in training mode, and `usual` says it of the others."""
        reached: dict[str, bool | None] = {}
        for path, each in module.named_modules():
            reached[path] = inherited = reached.get(path.rpartition(".")[0]) if path else None
            if each.training != (before.get(path, usual) if inherited is None else inherited):
                self.say(f"{modules.member(name, path)}.{'train' if each.training else 'eval'}()")
                reached[path] = each.training


def _but_dtype(look: Any) -> Any:
    return look[0][0][1:], look[1]


def uncompiled(value: Any) -> Any:
    """The function or the module behind what the script got from `torch.compile`."""
    while callable(value) and "_torchtrip_eager" in getattr(value, "__dict__", ()):
        value = vars(value)["_torchtrip_eager"]
    return dispatch.uncompiled(value)


def tidied(source: str, taken: set[str]) -> str:
    """Writes each temporary that is used once where it is used, and gives the others plain names."""
    for name in dict.fromkeys(_TEMPORARY.findall(source)):
        line = re.search(rf"^ *{name} = (.*)\n", source, re.MULTILINE)
        assert line
        if source.count(name) == 2:
            source = source.replace(line[0], "", 1).replace(name, f"({line[1]})")
        else:
            is_tensor = re.match(r"\(*torch\.(?!nn\.)", line[1])
            source = source.replace(name, unused("tensor" if is_tensor else "part", taken))
    return source


def unused(name: str, taken: set[str]) -> str:
    """It is taken from now on."""
    found = next(n for n in (name, *(f"{name}{i}" for i in range(2, len(taken) + 3))) if n not in taken)
    taken.add(found)
    return found
