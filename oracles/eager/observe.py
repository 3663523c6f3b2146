"""Runs a model, eager or converted, and copies out everything that a caller could see."""

from __future__ import annotations

import contextlib
import functools
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import RUN_SEED, Call, Case, CaseError, keeping_default_dtype, seed
from torchtrip.oracles.types.mismatch import Where

# TorchScript profiles the first run, and optimizes on the second or third.
REPEATS = 3

Nodes = dict[Where, Any]

_MISSING = object()
# A smaller tensor is copied sooner than it is compared.
_WORTH_SHARING = 65536
# These dtypes have no operators, not even a comparison.
_RAW = re.compile(r"torch\.(bits\w+|u?int[1-7]|float4\w+)")


@dataclass
class Observation:
    """One run of one call."""

    call: int
    output: Nodes = field(default_factory=dict)
    inputs: Nodes = field(default_factory=dict)
    state: Nodes = field(default_factory=dict)
    gradients: Nodes = field(default_factory=dict)
    # For each output or input that shares memory with an earlier one: the first that has this memory.
    aliases: dict[Where, Where] = field(default_factory=dict)
    error: Exception | None = None
    backward_error: Exception | None = None
    used_python_random: bool = False
    changed_default_dtype: bool = False

    def shares_memory(self, first: Where, second: Where) -> bool:
        return self.aliases.get(first, first) == self.aliases.get(second, second)


@dataclass(frozen=True)
class Written:
    """The parameters and plain attributes that eager's forward writes to, each as ("parameter", name)."""

    places: tuple[Where, ...] = ()
    # A model that is still of this class must have them all. Another may have folded them away.
    model_class: type | None = None


def snapshot(tensor: torch.Tensor) -> Any:
    """A copy, since frozen modules reuse constant outputs and later calls write to buffers."""
    if dispatch.is_fake(tensor):
        return f"fake tensor of {tensor.dtype}, {list(tensor.shape)}"
    tensor = tensor.detach()
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.element_size() <= 2 and _RAW.fullmatch(str(tensor.dtype)):
        tensor = tensor.view(torch.uint8 if tensor.element_size() == 1 else torch.int16)
    if tensor.is_meta:
        return f"meta tensor of {tensor.dtype}, {list(tensor.shape)}"
    if type(tensor) is not torch.Tensor and hasattr(type(tensor), "__tensor_flatten__"):
        # A quantized subclass has too few operators to be compared, and the tensors inside it have all.
        return torch.cat([snapshot(part).double().flatten() for part in dispatch.inner_tensors(tensor)])
    return tensor.clone() if tensor.is_cpu else tensor.cpu()


@dataclass(frozen=True)
class Observer:
    case: Case
    place: Callable[[torch.Tensor], torch.Tensor] | None = None
    gradients: bool = True
    aliases: bool = True
    written: Written = Written()
    # The parameters to differentiate too, each under all the names that eager's model has for it.
    parameters: Sequence[Sequence[str]] = ()
    run_seed: int = RUN_SEED
    # Python's generator gets another seed for each run, or a draw that was baked in would never show.
    python_seed: int = RUN_SEED
    # Entered around the model's own work, forward and backward, and not around ours.
    around: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    copy: Callable[[torch.Tensor], Any] = snapshot
    # The Python module that a converted model still reads, for `before_call` to change.
    module: torch.nn.Module | None = None
    # For a large case, the buffers as they start. One that is still equal, like such an input, is not copied.
    initial: Nodes | None = None
    # For a model that returns its tensors as one flat sequence: eager's places for them.
    flat_places: Sequence[Where] = ()

    def observe(self, model: Callable[..., Any], schedule: Sequence[int]) -> Iterator[Observation]:
        """Make the calls with these indices in turn."""
        for position, index in enumerate(schedule):
            yield self.run(model, index, position)

    def last_of(self, model: Callable[..., Any], schedule: Sequence[int]) -> Observation:
        """The earlier runs only build up the state."""
        for _ in replace(self, parameters=()).observe(model, schedule[:-1]):
            pass
        return self.run(model, schedule[-1], len(schedule) - 1)

    def run(self, model: Callable[..., Any], index: int, position: int = 0) -> Observation:
        """Make one call, on fresh inputs, as the run at `position` of a schedule."""
        call = self.case.calls()[index]
        with torch.set_grad_enabled(not self.case.no_grad):
            if self.case.before_call:
                self.case.before_call(model if self.module is None else self.module, index)
            has_grad = torch.is_grad_enabled()
        args, kwargs = call.args, call.kwargs
        if self.place:
            args, kwargs = trees.map_tensors(self.place, (args, kwargs))
        arguments = _arguments(args, kwargs)
        leaves = {key: node for key, node in _nodes(arguments).items() if _needs_grad(node)}
        known = self.initial
        if known is not None:
            known = {**known, **inputs_of(self.case.given_calls()[index])}
        observation = Observation(index)
        leaves.update(parameters(model, self.parameters))
        seed(self.run_seed, self.python_seed + position)
        before = random.getstate()
        try:
            with torch.set_grad_enabled(has_grad), keeping_default_dtype(), self.around():
                dtype = torch.get_default_dtype()
                result = model(*args, **kwargs)
                observation.changed_default_dtype = torch.get_default_dtype() != dtype
                # A generator does its work only as it is read.
                output = dict(trees.walk(result, ("output",), consume=True))
            inputs = _nodes(arguments)
            # A lazy device computes, and so can fail, only when a result is read.
            observation.output, observation.inputs = self._copy(output), self._copy(inputs, known)
            observation.state = self._copy({**buffers(model), **_written(model, self.written)}, known)
        except Exception as error:
            observation = Observation(index, error=error, used_python_random=random.getstate() != before)
            if not self.place:
                observation.state = self._copy({**buffers(model), **_written(model, self.written)}, known)
            return observation
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            raise CaseError(f"the model raised {type(error).__name__}, which no converter catches") from error
        observation.used_python_random = random.getstate() != before
        if self.aliases:
            observation.aliases = _aliases(output, inputs)
        if self.gradients and leaves and has_grad:
            try:
                gradients = self._differentiate(output, leaves)
                # Those of a large model are as large as it is, and nothing else holds them.
                is_own = (
                    known is not None and self.copy is snapshot and all(map(_is_dense, gradients.values()))
                )
                observation.gradients = gradients if is_own else self._copy(gradients)
            except Exception as error:
                observation.backward_error = error
        return observation

    def _copy(self, nodes: Nodes, known: Nodes | None = None) -> Nodes:
        def copied(key: Where, node: torch.Tensor) -> Any:
            if known and self.copy is snapshot and _is_unchanged(node, known.get(key)):
                return known[key].detach()
            return self.copy(node)

        return {
            key: copied(key, node) if isinstance(node, torch.Tensor) else node for key, node in nodes.items()
        }

    def _differentiate(self, output: Nodes, leaves: Nodes) -> Nodes:
        tensors = {key: node for key, node in output.items() if isinstance(node, torch.Tensor)}
        places = self.flat_places if len(self.flat_places) == len(tensors) else tensors
        kept = (x for place, x in zip(places, tensors.values(), strict=True) if not self.case.ignores(place))
        roots = [x for x in kept if x.requires_grad and x.layout == torch.strided]
        found: Sequence[torch.Tensor | None] = [None] * len(leaves)
        if roots:
            weights = [loss_weights(root).to(root.dtype).to(root.device) for root in roots]
            with self.around():
                found = torch.autograd.grad(roots, list(leaves.values()), weights, allow_unused=True)
        return {
            ("gradient", *key): torch.zeros_like(leaf) if gradient is None else gradient
            for (key, leaf), gradient in zip(leaves.items(), found, strict=True)
        }


def loss_weights(output: torch.Tensor) -> torch.Tensor:
    """Unequal, so that a gradient sent to the wrong element shows."""
    return torch.linspace(0.5, 1.5, output.numel()).reshape(output.shape)


def inputs_of(call: Call) -> Nodes:
    return _nodes(_arguments(call.args, call.kwargs))


def _arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Nodes:
    named: list[tuple[str | int, Any]] = [*enumerate(args), *kwargs.items()]
    return {("input", name): value for name, value in named}


def _is_unchanged(tensor: torch.Tensor, before: Any) -> bool:
    is_alike = _is_dense(tensor) and _is_dense(before) and tensor.dtype == before.dtype
    return is_alike and tensor.numel() >= _WORTH_SHARING and torch.equal(tensor, before)


def _is_dense(node: Any) -> bool:
    return (
        type(node) is torch.Tensor and node.is_cpu and node.layout == torch.strided and not node.is_quantized
    )


def buffers(model: Any) -> Nodes:
    return {("buffer", name): buffer for name, buffer in getattr(model, "named_buffers", list)()}


def with_state_of(model: Any, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Let the model's state be observed through a function that calls it."""
    vars(wrapper)["named_buffers"] = getattr(model, "named_buffers", list)
    return wrapper


def _module(model: Any) -> Any:
    """The module that holds the state. A wrapper has its `named_buffers`."""
    return dispatch.uncompiled(getattr(getattr(model, "named_buffers", None), "__self__", None))


def _member(module: Any, name: str) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), module)
    except (AttributeError, RuntimeError):
        return _MISSING


def _written(model: Any, written: Written) -> Nodes:
    if not written.places:
        return {}
    module = _module(model)
    found = {place: _member(module, str(place[1])) for place in written.places}
    nodes = _nodes({place: value for place, value in found.items() if value is not _MISSING})
    if type(module) is written.model_class:
        nodes.update({place: trees.Branch("nothing") for place, value in found.items() if value is _MISSING})
    return nodes


def parameters(model: Any, groups: Sequence[Sequence[str]]) -> Nodes:
    """A stage may fold a parameter away or untie it, and then there is no gradient to compare."""
    module = _module(model) if groups else None
    found = {names[0]: [_member(module, name) for name in names] for names in groups}
    return {
        ("parameter", name): first
        for name, (first, *others) in found.items()
        if _needs_grad(first) and all(other is first for other in others)
    }


def attributes(model: torch.nn.Module, copy: bool = True) -> Nodes:
    """The plain attributes of every submodule: what is neither parameter, buffer nor child."""
    internals = dispatch.module_internals()
    plain = {
        ("attribute", f"{prefix}.{name}".lstrip(".")): value
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if name not in internals
    }
    return {
        key: snapshot(node) if isinstance(node, torch.Tensor) and (copy or not _is_dense(node)) else node
        for key, node in _nodes(plain).items()
    }


def _nodes(values: Mapping[Any, Any]) -> Nodes:
    return {key: node for name, value in values.items() for key, node in trees.walk(value, name)}


def _needs_grad(node: Any) -> bool:
    return isinstance(node, torch.Tensor) and node.requires_grad


def _aliases(output: Nodes, inputs: Nodes) -> dict[Where, Where]:
    first: dict[int, Where] = {}
    aliases = {}
    for key, node in (*inputs.items(), *output.items()):
        storage = isinstance(node, torch.Tensor) and node.numel() and dispatch.storage_id(node)
        if storage and first.setdefault(storage, key) != key:
            aliases[key] = first[storage]
    return aliases
