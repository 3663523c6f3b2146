"""Writes one conversion of a script as a case file, call by call."""

from __future__ import annotations

import ast
import contextlib
import inspect
import keyword
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compat import user_state
from torchtrip.oracles.eager import trees
from torchtrip.oracles.script import modules, values
from torchtrip.oracles.script.definitions import Definitions
from torchtrip.oracles.script.modules import Births, Looks
from torchtrip.oracles.script.values import Block
from torchtrip.oracles.types.script import WRAPPED

# A benchmark makes thousands. After these, only a call of a new kind is kept.
_MOST_CALLS = 20
_SOME_CALLS = f"after the first {_MOST_CALLS} calls, those that differ only in their values are left out"


@dataclass(frozen=True)
class _Call:
    args: list[str]
    kwargs: dict[str, str]


@dataclass(frozen=True)
class _State:
    """All but the arguments that a call depends on."""

    variables: dict[str, Any]
    # By the name that `before_call` has for each module.
    looks: dict[str, Looks]
    modes: dict[str, dict[str, bool]]


class CaseWriter:
    def __init__(self, births: Births, exact: bool, target: Callable[..., Any]) -> None:
        self._values, self._target = Definitions(births, exact), target
        self._init, self._inputs = Block(), Block()
        # The statements of `before_call`, and the globals that they set.
        self._hook: list[str] = []
        self._set: dict[str, None] = {}
        self._calls: list[_Call] = []
        self._kinds: set[Any] = set()
        self._modules: dict[str, torch.nn.Module] = {}
        # The script's function, if it becomes `forward` itself. Otherwise `forward` calls `_callee`.
        self._function: ast.FunctionDef | None = None
        self._callee = ""
        # The globals that a call has changed.
        self._effects: dict[str, None] = {}
        self._state: _State | None = None
        self._has_grad = torch.is_grad_enabled()
        self._autocast = user_state.autocast()
        self._settings = [] if self._has_grad else ["NO_GRAD = True"]
        if torch.get_default_dtype() != torch.float32:
            self._values.say(f"torch.set_default_dtype({torch.get_default_dtype()})")
        self._write_model()
        self._values.copy_registrations()

    @property
    def gaps(self) -> tuple[str, ...]:
        return tuple(self._values.gaps)

    def _write_model(self) -> None:
        target, printer = self._target, self._values
        owner = target.__self__ if inspect.ismethod(target) else target
        if isinstance(owner, torch.nn.Module):
            self._hold(WRAPPED, owner)
            self._callee = f"self.{WRAPPED}" if owner is target else f"self.{WRAPPED}.{target.__name__}"
        elif not self._take_as_forward():
            self._callee = printer.global_for("function", lambda: target)
        held = dict(self._modules)
        self._modules |= {n: m for n, v in printer.variables.items() if isinstance(m := v(), torch.nn.Module)}
        is_training = any(module.training for module in held.values())
        self._settings += ["TRAINING = True"] if is_training else []
        # torchtrip puts the whole model in one mode.
        with printer.writing(Block()) as block:
            for name, module in held.items():
                printer.modes(name, module, {}, is_training)
        self._before_next_call(block.lines)

    def _before_next_call(self, lines: list[str]) -> None:
        self._hook += [_block(f"if index == {len(self._calls)}:", lines)] if lines else []

    def _hold(self, name: str, value: Any) -> None:
        with self._values.writing(self._init):
            self._values.assign(f"self.{name}", value)
        if isinstance(value, torch.nn.Module):
            self._modules[f"model.{name}"] = value

    def _take_as_forward(self) -> bool:
        """The modules and weights that only it uses become the model's, so that their gradients count."""
        printer = self._values
        node, is_decorated = printer.definition(self._target) or (None, False)
        if not isinstance(node, ast.FunctionDef | ast.Lambda):
            return False
        cells = printer.script.cells(self._target)
        made = printer.without_compile(node, cells, is_decorated)
        names = {getattr(each, "id", getattr(each, "arg", "")) for each in ast.walk(made)}
        if getattr(made, "decorator_list", ()) or node.args.posonlyargs or "self" in names:
            return False
        free = dict(printer.free_variables(made, node, cells))
        weights = {
            name: value
            for name, variable in free.items()
            if _has_weights(value := values.uncompiled(variable())) and not hasattr(torch.nn.Module(), name)
        }
        for name in free:
            if name not in weights:
                printer.global_for(name, free[name])
        own = {name: value for name, value in weights.items() if not printer.has_global(value)}
        # Modules come first, so that the others are written with their weights.
        for name, value in sorted(own.items(), key=lambda item: not isinstance(item[1], torch.nn.Module)):
            self._hold(name, torch.nn.Parameter(value) if type(value) is torch.Tensor else value)
        made = printer.copied(node, cells, is_decorated, {name: f"self.{name}" for name in own})
        function = ast.parse("def forward(self): pass").body[0]
        assert isinstance(function, ast.FunctionDef)
        made.args.args.insert(0, function.args.args[0])
        function.args = made.args
        function.body = [ast.Return(made.body)] if isinstance(made, ast.Lambda) else made.body
        self._function = function
        return True

    @contextlib.contextmanager
    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any], is_live: bool) -> Iterator[None]:
        """Around a call. A model that `is_live` sees what the script changes between its calls."""
        printer, lines = self._values, len(self._hook)
        before = self._read_state()
        if is_live and self._state:
            self._write_changes(self._state, before)
        kind = modules.look((args, dict(kwargs)))
        if len(self._calls) >= _MOST_CALLS and kind in self._kinds:
            del self._hook[lines:]
            printer.gaps[_SOME_CALLS] = None
            yield
            return
        self._kinds.add(kind)
        with printer.writing(Block(self._inputs.lines)):
            printer.share_memory((args, dict(kwargs)))
            named = {key: printer.source(value) for key, value in kwargs.items()}
            self._calls.append(_Call(list(map(printer.source, args)), named))
        yield
        self._state = self._read_state()
        for name, look in before.variables.items() if is_live else ():
            if look != self._state.variables[name]:
                self._effects[name] = None

    def _read_state(self) -> _State:
        printer = self._values
        return _State(
            {name: modules.look(variable(), exact=True) for name, variable in printer.variables.items()},
            {name: printer.births.looks(module, printer.exact) for name, module in self._modules.items()},
            {n: {p: each.training for p, each in m.named_modules()} for n, m in self._modules.items()},
        )

    def _write_changes(self, before: _State, now: _State) -> None:
        printer = self._values
        with printer.writing(Block()) as block:
            for name, variable in list(printer.variables.items()):
                if before.variables.get(name) != now.variables[name]:
                    self._set[name] = None
                    printer.assign(name, variable())
            for name, module in self._modules.items():
                printer.changes(name, module, before.looks[name], now.looks[name])
                printer.modes(name, module, before.modes[name])
            if self._has_grad != torch.is_grad_enabled():
                self._has_grad = not self._has_grad
                printer.say(f"torch.set_grad_enabled({self._has_grad})")
        self._before_next_call(block.lines)

    def source(self, settings: list[str]) -> str:
        printer = self._values
        members = [self._forward()]
        if self._init.lines:
            members.insert(0, _block("def __init__(self):", ["super().__init__()", *self._init.lines]))
        parts = [
            *printer.top.lines,
            _block("class Model(torch.nn.Module):", members),
            *self._settings,
            *settings,
        ]
        # With this function, each model has globals of its own.
        if self._hook or self._effects:
            parts.append(
                _block(
                    "def before_call(model, index):", [*(f"global {name}" for name in self._set), *self._hook]
                )
            )
        body = "\n".join([*parts, self._input_function()]) + "\n"
        taken = printer.taken | {getattr(node, "id", "") for node in ast.walk(printer.script.tree)}
        return values.tidied("\n".join([*printer.import_lines(body), body]), taken)

    def _forward(self) -> str:
        lines, head = [], ""
        if self._function:
            head, lines = f"def forward({ast.unparse(self._function.args)}):", self._function.body
            if not self._effects:
                return self._under_autocast(head, list(map(ast.unparse, lines)))
        declared, passed = self._parameters()
        result = f"{self._callee or 'self.run'}({passed})"
        # What a function does to its globals is part of its result.
        returned = f"return {', '.join([result, *self._effects])}"
        forward = self._under_autocast(f"def forward(self, {declared}):", [returned])
        run = _block(head.replace("forward", "run", 1), list(map(ast.unparse, lines))) if head else ""
        return f"{run}\n{forward}"

    def _under_autocast(self, head: str, lines: list[str]) -> str:
        if self._autocast:
            lines = [_block('with torch.autocast("{}", dtype={}):'.format(*self._autocast), lines)]
        return _block(head, lines)

    def _parameters(self) -> tuple[str, str]:
        """Those of a `forward` that passes each call on, and its arguments for that."""
        first = self._calls[0]
        is_alike = all(
            (len(c.args), c.kwargs.keys()) == (len(first.args), first.kwargs.keys()) for c in self._calls
        )
        if not is_alike or not all(key.isidentifier() and not keyword.iskeyword(key) for key in first.kwargs):
            return "*args, **kwargs", "*args, **kwargs"
        taken = {*first.kwargs, "self", self._callee, *self._effects}
        names = [values.unused(name, taken) for name in positional_names(self._target, len(first.args))]
        return ", ".join([*names, *first.kwargs]), ", ".join([*names, *(f"{k}={k}" for k in first.kwargs)])

    def _input_function(self) -> str:
        def pair(call: _Call) -> str:
            named = ", ".join(f"{key!r}: {text}" for key, text in call.kwargs.items())
            return f"(({''.join(f'{text}, ' for text in call.args)}), {{{named}}})"

        if len(self._calls) == 1 and not self._calls[0].kwargs:
            name, items = "get_inputs", self._calls[0].args
        else:
            name, items = "get_calls", list(map(pair, self._calls))
        return _block(f"def {name}():", [*self._inputs.lines, f"return [{', '.join(items)}]"])


def positional_names(target: Any, count: int) -> list[str]:
    names = []
    with contextlib.suppress(TypeError, ValueError):
        found = inspect.signature(target.forward if isinstance(target, torch.nn.Module) else target)
        names = [p.name for p in found.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *["x"] * count][:count]


def _has_weights(value: Any) -> bool:
    """An optimizer has them too."""
    return isinstance(value, torch.nn.Module) or any(x.requires_grad for x in trees.tensors(value))


def _block(head: str, lines: list[str]) -> str:
    """The lines come from `ast.unparse`, so only a docstring can run over several."""
    return head + "\n" + textwrap.indent("\n".join(lines) or "pass", "    ")
