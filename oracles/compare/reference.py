"""Eager's behaviour on a case: what every path is held to."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare import tolerance
from torchtrip.oracles.compare.accuracy import Spread
from torchtrip.oracles.compare.differences import Difference, are_identical, compare, node_differences
from torchtrip.oracles.compare.sensitivity import KEPT_BYTES, Judgement, Sensitivity
from torchtrip.oracles.compare.shelf import Shelf
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.compat import dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call, Case, CaseError, copies_of, require_values
from torchtrip.oracles.eager.copies import LARGE_BYTES, size_in_bytes
from torchtrip.oracles.eager.observe import (
    REPEATS,
    Nodes,
    Observation,
    Observer,
    Written,
    attributes,
    buffers,
    snapshot,
)
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.stage import Aspect, Stage
from torchtrip.oracles.types.verdicts import Kind


class Reference:
    def __init__(self, case: Case, device: str | None = None) -> None:
        """`device` is the one that the case has been moved to."""
        self.case, self._device = case, device
        self._moved: dict[str, Reference] = {}
        require_values(calls := case.given_calls(), "the inputs")
        self.schedule = [index for index in range(len(calls)) for _ in range(REPEATS)]
        self.observer = Observer(case)
        # A large case makes no run and no copy that is unlikely to show something new.
        self.is_large = any(size_in_bytes((call.args, call.kwargs)) >= LARGE_BYTES for call in calls)
        self._sensitivities: dict[tuple[Any, ...], Sensitivity] = {}
        self._with_parameters: dict[int, Observation] = {}
        # By path or file, what float64 has shown to be only rounding, which spares later calls that run.
        self.rounding: dict[Hashable, dict[Where, Spread]] = collections.defaultdict(dict)
        self.shelf = Shelf()
        # Only what forward writes to is worth a copy in each run, and that is known only afterwards.
        if (written := self._make_runs()).places:
            if any(place[0] == "parameter" for place in written.places):
                case.stop_sharing()
            self.observer = Observer(case, written=written)
            self._make_runs()
        if case.settings.has_tolerance and not self.runs[0].error:
            tolerance.require_outputs(case, self.runs[0].output)
        if case.compare and (reason := tolerance.why_compare_is_unusable(case, self.runs[0].output)):
            self.case = dataclasses.replace(case, compare=None, unused=(*case.unused, reason))
        elif case.compare:
            self.case = dataclasses.replace(case, unread=tolerance.unread(case, self.runs[0].output))

    def for_path(self, path: str, stages: Sequence[Stage]) -> Reference:
        """A snapshot cannot see what `before_call` changes later, so it is held to eager without that."""
        pairs = list(zip(stages, paths.options(path, stages), strict=False))
        for stage, options in pairs:
            if (device := stage.running.eager_device(options)) and device != self._device:
                if device not in self._moved:
                    self._moved[device] = Reference(self.case.on(device), device)
                return self._moved[device].for_path(path, stages)
        if any(stage.running.freezes(options) for stage, options in pairs):
            return self._as_frozen if self.case.before_call or not self.case.no_grad else self
        return self if not self.case.before_call or reads_module(stages) else self._as_captured

    @functools.cached_property
    def _as_captured(self) -> Reference:
        return Reference(self.case.as_captured(), self._device)

    @functools.cached_property
    def _as_frozen(self) -> Reference:
        return Reference(dataclasses.replace(self.case.as_captured(), no_grad=True), self._device)

    def with_call(self, call: Call) -> Reference:
        """This reference with one more call, which alone is run. The model must keep no state."""
        call = call.to(self._device) if self._device else call
        model, calls, longer = self._spare_model, [*self.case.given_calls(), call], copy.copy(self)
        for name in ("_as_captured", "_as_frozen"):
            vars(longer).pop(name, None)
        longer._moved, longer._sensitivities, longer._with_parameters = {}, {}, {}
        longer.case = dataclasses.replace(self.case, calls=lambda: copies_of(calls))
        longer.observer = dataclasses.replace(self.observer, case=longer.case)
        run = longer.observer.run(model, len(calls) - 1)
        longer.runs, longer.schedule = self.runs + [run] * REPEATS, self.schedule + [run.call] * REPEATS
        self._sensitivities.clear()
        return longer

    @functools.cached_property
    def _spare_model(self) -> torch.nn.Module:
        return self.case.model()

    def _make_runs(self) -> Written:
        model = self.case.model()
        named = list(model.named_parameters(remove_duplicate=False))
        # Those that forward leaves alone still have their first values.
        self.weights: Nodes = {("parameter", name): weight for name, weight in named}
        require_values(list(self.weights.values()), "the parameters")
        self.runs: list[Observation] = []
        self.parameters = _trainable(named)
        self._has_fast_path = any(isinstance(part, torch.nn.TransformerEncoder) for part in model.modules())
        # Whether a run depends on those before it.
        self.stateful = self.case.before_call is not None
        # Whether it also depends on something that no observation shows, such as a global counter.
        self.has_hidden_state = False
        # The buffers, parameters and attributes that any run has changed.
        self.changed: set[Where] = set()
        start = {**{key: snapshot(node) for key, node in buffers(model).items()}, **attributes(model)}
        self.is_large |= size_in_bytes([*self.weights.values(), *start.values()]) >= LARGE_BYTES
        weights = _weights(model)
        for position, call in enumerate(self.schedule):
            repeat = position % REPEATS
            if not self.stateful and repeat > (0 if self.is_large and call else 1):
                # The runs so far have agreed and changed nothing, and eager has no optimizer to wait for.
                self.runs.append(self.runs[-1])
                continue
            if self.is_large:
                self.observer = dataclasses.replace(self.observer, initial=start)
            run = self.observer.run(model, call, position)
            if run.changed_default_dtype:
                raise CaseError(
                    "forward leaves torch's default dtype changed, which no converted model repeats. "
                    "Call set_default_dtype at import, or give dtype= where tensors are made."
                )
            self.is_large |= not repeat and size_in_bytes(list(run.output.values())) >= LARGE_BYTES
            self.changed |= _changed(start, {**_buffers_in(run), **attributes(model, copy=False)})
            if repeat or (self.is_large and call):
                self.changed |= {key for key, mark in _weights(model).items() if mark != weights.get(key)}
            drifts = repeat > 0 and bool(_changed(self.runs[-1].output, run.output))
            self.stateful |= drifts or run.used_python_random or bool(self.changed)
            self.has_hidden_state |= drifts and not self.changed
            is_repeat = repeat > 0 and not self.stateful and are_identical(self.runs[-1].output, run.output)
            if self.is_large and call:
                run.output = self.shelf.put(run.output)
            self.runs.append(self.runs[-1] if is_repeat and self.is_large else run)
        return Written(tuple(sorted(key for key in self.changed if key[0] != "buffer")), type(model))

    @property
    def first_runs(self) -> Sequence[Observation]:
        return self.runs[::REPEATS]

    def history(self, position: int) -> list[int]:
        """The earlier runs that this one depends on."""
        return self.schedule[:position] if self.stateful else []

    def up_to(self, position: int) -> list[int]:
        return [*self.history(position), self.schedule[position]]

    def with_parameter_gradients(self, position: int) -> Observation:
        """Few paths keep their parameters, so only those pay for eager's gradients of them."""
        if position not in self._with_parameters:
            observer = dataclasses.replace(self.observer, parameters=self.parameters)
            found = observer.last_of(self.case.model(), self.up_to(position))
            self._with_parameters[position] = dataclasses.replace(
                self.runs[position], gradients=found.gradients, backward_error=found.backward_error
            )
        return self._with_parameters[position]

    def observer_for(self, kind: Kind | None = None, where: Where = ()) -> Observer:
        """It takes no more gradients than a difference of this kind and place needs."""
        parameters = self.parameters if where[:2] == ("gradient", "parameter") else ()
        return dataclasses.replace(self.observer, gradients=kind is Kind.GRADIENT, parameters=parameters)

    def judge(self, maker: Hashable, position: int, difference: Difference, leeway: Leeway) -> Judgement:
        """What is left of a difference, without the elements that have no single right answer."""
        if self._has_fast_path and difference.wrong is not None and torch.backends.mha.get_fastpath_enabled():
            return self._judge_without_fast_path(maker, position, difference, leeway)
        observer, schedule = self.observer_for(difference.kind, difference.key), self.up_to(position)
        leeway = dataclasses.replace(leeway, lost=leeway.lost & {Aspect.RANDOM, Aspect.ATTRIBUTES})
        # Only a large case learns a path's rounding. The others' reruns of eager serve every path.
        key = *schedule, observer.gradients, bool(observer.parameters), leeway, self.is_large and maker
        if key not in self._sensitivities:
            if self.is_large or sum(kept.kept_bytes for kept in self._sensitivities.values()) > KEPT_BYTES:
                self._sensitivities.clear()
            self._sensitivities[key] = Sensitivity(observer, schedule, leeway, self.rounding[maker])
        return self._sensitivities[key].judge(difference)

    def _judge_without_fast_path(
        self, maker: Hashable, position: int, difference: Difference, leeway: Leeway
    ) -> Judgement:
        """TransformerEncoder's fast path fills padded positions with zeros. Its usual path is eager too."""
        assert difference.wrong is not None
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            run = self.observer_for(difference.kind, difference.key).last_of(
                self.case.model(), self.up_to(position)
            )
            expected = getattr(run, difference.part).get(difference.key, difference.expected)
            if (found := compare(expected, difference.actual)) is None:
                return Judgement()
            if found[1] is not None:
                difference = dataclasses.replace(
                    difference, expected=expected, wrong=difference.wrong & found[1]
                )
            assert difference.wrong is not None
            return self.judge(maker, position, difference, leeway) if difference.wrong.any() else Judgement()
        finally:
            torch.backends.mha.set_fastpath_enabled(True)

    def forgetting(
        self, position: int, kinds: set[str], difference: Difference | None
    ) -> Iterator[Observation]:
        """The run at `position`, had the earlier ones left no trace in state of these kinds."""
        places = [place for place in self.changed if place[0] in kinds]
        if not places or not position:
            return
        observer = self.observer_for(difference.kind, difference.key) if difference else self.observer_for()
        if "buffer" in kinds:
            yield observer.run(self.case.model(), self.schedule[position], position)
            return
        # A graph that holds a tensor does repeat the writes into it.
        for keeps_tensors in (False, True):
            model, initial = self.case.model(), self.case.model()
            for earlier, call in enumerate(self.schedule[:position]):
                dataclasses.replace(observer, gradients=False).run(model, call, earlier)
                for _, name in places:
                    _reset(model, initial, str(name), keeps_tensors)
            yield observer.run(model, self.schedule[position], position)


def reads_module(stages: Sequence[Stage]) -> bool:
    """Whether the converted model wraps the Python module, where the others are snapshots of it."""
    return all(stage.gives == "compiled" for stage in stages)


def _reset(model: torch.nn.Module, initial: torch.nn.Module, name: str, keeps_tensors: bool) -> None:
    path, _, attribute = name.rpartition(".")
    now, before = (vars(dict(module.named_modules()).get(path, module)) for module in (model, initial))
    if attribute not in before:
        now.pop(attribute, None)
    elif not (keeps_tensors and isinstance(now.get(attribute), torch.Tensor)):
        computed = {id(x): x.detach().clone() for x in trees.tensors(before[attribute]) if not x.is_leaf}
        now[attribute] = copy.deepcopy(before[attribute], computed)


def _buffers_in(run: Observation) -> Nodes:
    return {key: node for key, node in run.state.items() if key[0] == "buffer"}


def _trainable(named: Sequence[tuple[str, torch.Tensor]]) -> list[list[str]]:
    names: dict[int, list[str]] = {}
    for name, weight in named:
        if weight.requires_grad:
            names.setdefault(id(weight), []).append(name)
    return list(names.values())


def _weights(model: torch.nn.Module) -> Nodes:
    """These stand in for copies, which would double the memory of a large model."""

    def total(weight: torch.Tensor) -> str | None:
        is_plain = type(weight) is torch.nn.Parameter and not (weight.is_meta or weight.is_quantized)
        return repr(weight.detach().sum().item()) if is_plain and weight.element_size() > 1 else None

    return {
        ("parameter", name): (dispatch.write_count(weight), total(weight))
        for name, weight in model.named_parameters()
    }


def _changed(before: Nodes, after: Nodes) -> set[Where]:
    if before.keys() == after.keys() and are_identical(before, after):
        return set()
    keys = {*(before.keys() ^ after.keys()), *(found.key for found in node_differences("", before, after))}
    return {key[:2] for key in keys}
