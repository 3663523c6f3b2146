"""What a stage is. A backend's own package builds one of these to add a path."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torchtrip.oracles.types.verdicts import Kind

if TYPE_CHECKING:
    import torch

    from torchtrip.oracles.eager.case import Call, Case
    from torchtrip.oracles.eager.observe import Observation


class Aspect(enum.Enum):
    """What can be observed besides the output tensors, and what a stage may by design not preserve."""

    STRUCTURE = "structure"  # containers and Python values in the output
    MUTATION = "mutation"  # writes to the inputs
    STATE = "state"  # buffers across calls
    ATTRIBUTES = "attributes"  # plain Python attributes across calls
    ALIASING = "aliasing"
    GRADIENT = "gradient"
    EXCEPTIONS = "exceptions"  # raising where eager raises


@dataclass(frozen=True)
class Rule:
    """A documented limit. It excuses an error whose `Type: text` matches `pattern`, or is raised by name."""

    name: str
    reason: str
    pattern: str | None = None

    def matches(self, message: str) -> bool:
        return self.pattern is not None and re.search(self.pattern, message, re.DOTALL) is not None


class Unsupported(Exception):
    def __init__(self, rule: Rule, detail: str = "") -> None:
        super().__init__(detail)
        self.rule = rule


class Unloadable(Exception):
    """Raise this from the loader's error when a file was saved and does not load."""


class AuditFailure(Exception):
    """An audit's finding. `summary` holds no names or numbers of the case: it becomes the signature."""

    def __init__(self, kind: Kind, summary: str, detail: str = "", operator: str = "") -> None:
        super().__init__(detail or summary)
        self.kind, self.summary, self.operator = kind, summary, operator


@dataclass
class Capture:
    """One run of one case along one path, as its stages see it."""

    case: Case
    stages: Sequence[Stage]
    # Eager's observation of the first run of each call.
    eager: Sequence[Observation]
    example_index: int = 0
    # The model, then what each stage so far gave.
    artifacts: list[Any] = field(default_factory=list)
    # Set when the converted model returns its output tensors as one flat sequence.
    flat: bool = False
    counts: dict[str, int] = field(default_factory=dict)

    def example(self) -> Call:
        """Fresh inputs of the call to capture with."""
        return self.case.calls()[self.example_index]


@dataclass(frozen=True)
class Stage:
    name: str
    # Kinds of artifact, such as "module" and "exported". A stage follows one that gives what it takes.
    takes: str
    gives: str
    apply: Callable[[Any, Capture], Any]
    # Makes the artifact callable like the model. Its buffers are compared if the result has `named_buffers`.
    runner: Callable[[Any, Capture], Callable[..., Any]] = lambda artifact, capture: artifact
    # None where the stage works, or else the reason and the remedy.
    probe: Callable[[], str | None] = lambda: None
    rules: tuple[Rule, ...] = ()
    loses: frozenset[Aspect] = frozenset()
    # Modules to import once, before workers fork. They must not start threads.
    imports: tuple[str, ...] = ()
    # Lines for a reproducer that turn `model` into this stage's artifact, again named `model`. They may
    # use `args` and `kwargs`, the example call, and `dynamic_shapes`. `runner_code` then makes `model`
    # callable as the eager one is. A top-level `if` may ask only about those four, as they were at the start:
    # stages.code.path_code joins a path's lines, and leaves out the branches that a case does not take.
    code: str = ""
    runner_code: str = ""
    # Stages whose work this one includes. A bug that one of them shows too is theirs.
    simpler: tuple[str, ...] = ()
    # For a first stage: lines to put before `code` where it cannot take this model as it is.
    adapter_code: Callable[[Capture], str] | None = None
    # Whether the stage plans its memory ahead, and so needs an upper bound on each dynamic size.
    needs_bounds: bool = False
    # Moves an input to the stage's device.
    place: Callable[[torch.Tensor], torch.Tensor] | None = None
    # Global settings that hold while the path is built and run.
    settings: Callable[[], Any] | None = None
    # Checks beyond equal results, made once those have passed. It raises AuditFailure.
    audit: Callable[[Any, Capture], None] | None = None
    # The artifact as text, for a bug report.
    graph: Callable[[Any], str] | None = None
    # For a stage that records one run: a text that differs just when something baked in differs,
    # and the rule that then applies.
    fingerprint: Callable[[Any], str] | None = None
    specialized: Rule | None = None
    # The rule for what the stage assumes of its example without a check, where this later call breaks it.
    assumption: Callable[[Capture, int], Rule | None] | None = None
    # Limits on raising where eager raises, matched against eager's error.
    unchecked: tuple[Rule, ...] = ()
    # The steps of `apply` by name, each from artifact to artifact, where torch lets them run singly.
    passes: Callable[[], Sequence[tuple[str, Callable[[Any], Any]]]] | None = None
