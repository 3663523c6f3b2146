"""Sends a model through the stages of a path. The code that it runs is the code that a reproducer shows."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import CaseError
from torchtrip.oracles.eager.observe import Observer, with_state_of
from torchtrip.oracles.run import errors
from torchtrip.oracles.stages import registry, source
from torchtrip.oracles.stages.export import dynamic
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase, Step
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Rule, Stage

# Is told each step before it starts, so that a crash can be pinned to it. None stands for eager.
# A result is the verdict should the process now be lost, while it looks for an excuse.
# Text says how far a long run has come.
Announce = Callable[[Step | Result | str | None], None]


def stages_inside(stage: Stage) -> list[Stage]:
    """The passes that a stage runs as part of its own work, as `onnx` runs `decompose`."""
    return [
        other
        for other in registry.all_stages()
        if other.name in stage.simpler and other.takes == other.gives == stage.takes
    ]


def rules_of(stage: Stage) -> list[Rule]:
    return [rule for part in (stage, *stages_inside(stage)) for rule in part.rules]


class Conversion:
    def __init__(
        self, reference: Reference, path: str, stages: Sequence[Stage], announce: Announce = lambda step: None
    ) -> None:
        self.reference = reference.for_path(path, stages)
        # Whether the converted model cannot follow the case's `before_call`.
        self.is_snapshot = bool(reference.case.before_call) and not self.reference.case.before_call
        self.path, self._stages, self.announce = path, stages, announce

    def settings(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        for stage, options in zip(self._stages, paths.options(self.path, self._stages), strict=False):
            if stage.running.settings:
                stack.enter_context(stage.running.settings())
            stack.enter_context(stage.running.option_settings(options))
            stack.enter_context(stage.running.case_settings(self.reference.case))
        return stack

    @property
    def place(self) -> Callable[[torch.Tensor], torch.Tensor] | None:
        """Moves an input to where the converted model lives."""
        for stage in self._stages:
            if stage.running.device:
                return functools.partial(trees.move_to, device=stage.running.device)
        return None

    def start(self, position: int = 0) -> Capture:
        """A fresh model, in the state that eager's had before the run at `position`."""
        reference = self.reference
        model = reference.case.model()
        for _ in Observer(reference.case, gradients=False).observe(model, reference.history(position)):
            pass
        capture = Capture(
            reference.case,
            self._stages,
            reference.first_runs,
            reference.schedule[position],
            [model],
            flat=any(Aspect.STRUCTURE in stage.loses for stage in self._stages),
            all_options=paths.options(self.path, self._stages),
            writes_state=reference.stateful,
        )
        capture.calls = reference.case.given_calls()
        example = capture.example()
        capture.names.update(
            __name__=__name__, torch=torch, model=model, args=example.args, kwargs=example.kwargs
        )
        return capture

    def convert(self, capture: Capture) -> Callable[..., Any] | Result:
        """The converted model, or the verdict on the error that prevented it."""
        try:
            with torch.set_grad_enabled(not capture.case.no_grad):
                for capture.position, stage in enumerate(self._stages):
                    self._apply(stage, capture)
                with self._step(capture, Phase.CONVERT):
                    model = (
                        capture.artifacts[-1] if stage.running.apply else capture.run(capture.runner_source())
                    )
                    model = stage.running.runner(model, capture)
                    for guard in filter(None, (earlier.running.guard for earlier in self._stages)):
                        model = guard(model, capture)
                    return self._watched(model, capture)
        except CaseError:
            raise
        except Exception as error:
            rules = rules_of(self._stages[capture.position])
            return errors.judge_error(self.path, error, rules, self._under_way)

    def _apply(self, stage: Stage, capture: Capture) -> None:
        with self._step(capture, Phase.CONVERT):
            if stage.running.apply:
                capture.names["model"] = stage.running.apply(capture.artifacts[-1], capture)
            else:
                capture.run(_converting_code(capture))
        capture.artifacts.append(capture.names["model"])
        if stage.load_code and not stage.running.apply:
            with self._step(capture, Phase.LOAD):
                capture.artifacts[-1] = capture.run(stage.load_code)

    @contextlib.contextmanager
    def _step(self, capture: Capture, phase: Phase) -> Iterator[None]:
        stage = self._stages[capture.position]
        self._under_way = Step(stage.label, phase)
        self.announce(self._under_way)
        with stage.running.watch(capture, phase) if stage.running.watch else contextlib.nullcontext():
            yield

    def _watched(self, model: Callable[..., Any], capture: Capture) -> Callable[..., Any]:
        if not (watch := self._stages[-1].running.watch):
            return model

        def call(*args: Any, **kwargs: Any) -> Any:
            with watch(capture, Phase.CALL):
                return model(*args, **kwargs)

        return with_state_of(model, call)


def _converting_code(capture: Capture) -> str:
    stage = capture.stages[capture.position]
    code = capture.source(stage.code)
    if "dynamic_shapes" not in code or "dynamic_shapes = " in code:
        return code
    return source.lines(dynamic.shapes_code(capture) or "dynamic_shapes = None", code)


def code_by_stage(capture: Capture) -> list[tuple[str, str]]:
    """What `convert` would run, without running it: each stage's conversion, and its loading."""
    parts = []
    for position, stage in enumerate(capture.stages):
        capture.position = position
        parts.append((_converting_code(capture), capture.source(stage.load_code)))
    return parts


def code_of(capture: Capture) -> tuple[str, str]:
    """Up to the last stage's loading, and from there on."""
    parts = [part for pair in code_by_stage(capture) for part in pair]
    return source.lines(*parts[:-1]), source.lines(parts[-1], capture.runner_source())
