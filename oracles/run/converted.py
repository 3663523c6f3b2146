"""A converted model beside eager: which runs to make, and what each side gives on them."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compare.undefined import Leeway
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Call
from torchtrip.oracles.eager.observe import REPEATS, Nodes, Observation, Observer, parameters
from torchtrip.oracles.run.conversion import Conversion, stages_inside
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase, Step
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Stage

# In `counts`: the parameters whose gradients were not compared, since a stage gave them other values.
REWRITTEN = "parameters rewritten"


@dataclass(frozen=True)
class Run:
    """One run of one call on both sides. `position` is its place in the reference's schedule."""

    position: int
    expected: Observation
    actual: Observation

    @property
    def call(self) -> int:
        return self.expected.call

    @property
    def has_raised(self) -> bool:
        return bool(self.expected.error or self.actual.error)


@dataclass(frozen=True)
class Converted:
    conversion: Conversion
    reference: Reference
    capture: Capture
    model: Callable[..., Any]
    # The parameters whose gradients are compared, each under all its names.
    parameters: Sequence[Sequence[str]]
    # For a saved file, which has names and an order of its own for the outputs.
    pair: Callable[[Nodes, Nodes], Nodes] | None = None

    @classmethod
    def of(cls, conversion: Conversion, capture: Capture, model: Callable[..., Any]) -> Converted:
        reference = conversion.reference
        if any(stage.running.replaces_eager for stage in capture.stages):
            eager = capture.names["eager"]
            reference = Reference(dataclasses.replace(capture.case, model=lambda: copy.deepcopy(eager)))
        return cls(conversion, reference, capture, model, _comparable_parameters(reference, capture, model))

    @property
    def path(self) -> str:
        return self.conversion.path

    @property
    def maker(self) -> Hashable:
        """What has made the model. Saved files all have one path, and each a stage of its own."""
        return self.path, *self.stages

    @property
    def stages(self) -> Sequence[Stage]:
        return self.capture.stages

    @functools.cached_property
    def lost(self) -> frozenset[Aspect]:
        """What the path does not preserve by design, and so is not compared."""
        capture = self.capture
        lost = {Aspect.STRUCTURE} if capture.flat else set()
        for capture.position, stage in enumerate(self.stages):
            lost |= stage.loses
            if stage.limits.own_generator and stage.limits.own_generator(capture):
                lost.add(Aspect.RANDOM)
        return frozenset(lost)

    @functools.cached_property
    def leeway(self) -> Leeway:
        parts = (part for stage in self.stages for part in (stage, *stages_inside(stage)))
        undefined = dict.fromkeys(hazard for part in parts for hazard in part.limits.undefined)
        return Leeway(self.lost, tuple(undefined), self.stages[-1].limits.skips_half_casts(self.capture))

    def with_call(self, call: Call) -> Converted:
        """With one more call, the last. Eager makes it at once."""
        self.conversion.announce(None)
        reference = self.reference.with_call(call)
        conversion, capture = copy.copy(self.conversion), copy.copy(self.capture)
        if self.conversion.reference is self.reference:
            conversion.reference = reference
        capture.calls = reference.case.given_calls()
        return dataclasses.replace(self, conversion=conversion, reference=reference, capture=capture)

    def measuring(self, finding: Result) -> Converted:
        """For the runs after a finding, which stands whatever becomes of them."""
        self.conversion.announce(dataclasses.replace(finding, blamed=self.path))
        conversion = Conversion(self.conversion.reference, self.path, self.stages)
        return dataclasses.replace(self, conversion=conversion, parameters=())

    def step(self, call: int, phase: Phase = Phase.CALL) -> Step:
        return Step(self.stages[-1].label, phase, call)

    def positions(self) -> Iterator[int]:
        """A large model that keeps no state repeats a call only where the path may then do something else."""
        reference = self.reference
        if reference.stateful or not reference.is_large:
            yield from range(len(reference.runs))
            return
        optimizes, seen = any(stage.gives == "torchscript" for stage in self.stages), []
        for index, call in enumerate(reference.case.given_calls()):
            shapes = [tensor.shape for tensor in trees.tensors((call.args, call.kwargs))]
            runs = REPEATS if optimizes and shapes not in seen else 1 if index else 2
            seen.append(shapes)
            yield from range((index + 1) * REPEATS - runs, (index + 1) * REPEATS)

    def observe(self, position: int) -> Run:
        self.reference.shelf.release()
        expected, trains = self.reference.runs[position], False
        if self._trains(position) and not expected.error:
            # Eager goes first, so that a crash in a backward kernel that both use is not the path's.
            self.conversion.announce(None)
            with_gradients = self.reference.with_parameter_gradients(position)
            if trains := not with_gradients.backward_error:
                expected = with_gradients
        self.conversion.announce(self.step(expected.call))
        return Run(
            position, expected, self.observer(expected, trains).run(self.model, expected.call, position)
        )

    def observer(self, expected: Observation, trains: bool) -> Observer:
        places = [key for key, node in expected.output.items() if isinstance(node, torch.Tensor)]
        return dataclasses.replace(
            self.reference.observer,
            place=self.conversion.place,
            gradients=Aspect.GRADIENT not in self.lost,
            aliases=Aspect.ALIASING not in self.lost,
            parameters=self.parameters if trains else (),
            module=self.capture.artifacts[0],
            flat_places=places if Aspect.STRUCTURE in self.lost else (),
        )

    def outputs_of(self, expected: Observation, actual: Observation) -> Nodes:
        """The path's outputs, at eager's places."""
        return (
            self.pair(expected.output, actual.output)
            if self.pair
            else differences.outputs(expected, actual, self.lost)
        )

    def without_ignored_outputs(self, run: Run) -> Run:
        case = self.reference.case
        if not case.settings.ignore_outputs:
            return run

        def kept(observation: Observation, output: Nodes) -> Observation:
            nodes = {key: node for key, node in output.items() if not case.ignores(key)}
            for key, node in nodes.items():
                if isinstance(node, trees.Branch):
                    steps = tuple(step for step in node.keys if not case.ignores((*key, step)))
                    nodes[key] = dataclasses.replace(node, keys=steps)
            aliases = {key: first for key, first in observation.aliases.items() if not case.ignores(key)}
            return dataclasses.replace(observation, output=nodes, aliases=aliases)

        actual = differences.outputs(run.expected, run.actual, self.lost) or run.actual.output
        return Run(run.position, kept(run.expected, run.expected.output), kept(run.actual, actual))

    def _trains(self, position: int) -> bool:
        """Whether to take the parameters' gradients: on a call's last run, when the path has optimized."""
        reference = self.reference
        call, repeat = divmod(position, REPEATS)
        has_leaves = bool(reference.runs[position].gradients)
        # Autograd takes a device only if that was started before the process's first backward.
        if not self.parameters or repeat < REPEATS - 1 or (self.conversion.place and not has_leaves):
            return False
        # State may hold the graph of an earlier run, which a backward frees.
        return not call or ((has_leaves or reference.case.training) and not reference.stateful)


def _comparable_parameters(reference: Reference, capture: Capture, model: Any) -> list[list[str]]:
    """A stage may fold a batch norm into a weight and keep its name. That is another parameter."""
    if any(Aspect.GRADIENT in stage.loses for stage in capture.stages):
        return []
    kept = parameters(model, reference.parameters)
    rewritten = {
        place
        for place, weight in kept.items()
        if place not in reference.changed and not _is_same_weight(reference.weights[place], weight)
    }
    if rewritten:
        capture.counts[REWRITTEN] = len(rewritten)
    comparable = kept.keys() - rewritten
    return [names for names in reference.parameters if ("parameter", names[0]) in comparable]


def _is_same_weight(given: torch.Tensor, kept: torch.Tensor) -> bool:
    if given.shape != kept.shape:
        return False
    if type(given) is not torch.nn.Parameter or given.layout != torch.strided:
        return True
    ours, theirs = given.detach(), kept.detach().to(given)
    return torch.equal(ours, theirs) or bool(differences.same(ours, theirs).all())
