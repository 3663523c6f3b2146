"""One run of one case along one path, as its stages see it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchtrip.oracles.eager.case import Call, Case
    from torchtrip.oracles.eager.observe import Observation
    from torchtrip.oracles.types.stage import Code, Stage


@dataclass
class Capture:
    case: Case
    stages: Sequence[Stage]
    # Eager's observation of the first run of each call.
    eager: Sequence[Observation]
    example_index: int = 0
    # The model, then what each stage so far gave. A function that writes code may look only at the model.
    artifacts: list[Any] = field(default_factory=list)
    # Set when the converted model returns its output tensors as one flat sequence.
    flat: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    # The options that the path gives to each stage, and the stage that is at work.
    all_options: Sequence[Mapping[str, Any]] = ()
    position: int = 0
    # Whether a call changes the model's own tensors or attributes.
    writes_state: bool = False
    # Set while the code is that of the stage's audit, which may need more of the converter.
    auditing: bool = False
    # Cleared for a reproducer that never looks at the buffers.
    reads_buffers: bool = True
    # What a stage's hooks want to remember from one phase to the next.
    notes: dict[str, Any] = field(default_factory=dict)
    # The variables of the stages' code.
    names: dict[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> Mapping[str, Any]:
        """Those that the path gives to this stage. One that it leaves out is absent."""
        return self.all_options[self.position]

    def example(self) -> Call:
        """Fresh inputs of the call to capture with."""
        return self.case.calls()[self.example_index]

    @functools.cached_property
    def calls(self) -> Sequence[Call]:
        """Every call, to look at and not to run."""
        return self.case.calls()

    def source(self, code: Code) -> str:
        return code if isinstance(code, str) else code(self)

    def runner_source(self) -> str:
        """What makes the last artifact callable like the eager model."""
        last = self.stages[-1]
        codes = (last.runner_code, *(stage.running.calling_code for stage in reversed(self.stages)))
        return "\n".join(filter(None, map(self.source, codes)))

    def run(self, code: Code, names: dict[str, Any] | None = None) -> Any:
        """Run the code on the path's variables, or on `names`. The result is its `model`."""
        names = self.names if names is None else names
        if source := self.source(code):
            exec(_compiled(source), names)
        return names["model"]


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<stage>", "exec", dont_inherit=True)
