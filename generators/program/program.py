"""A program while it is being written: its text so far, and the live objects that the text has made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.journal import Journal, require
from torchtrip.generators.program.policy import AVOIDED, BATCH, Policy


@dataclass(frozen=True)
class CallSetup:
    """What sets one call of the model apart from the others."""

    first: bool = True
    batch: int = BATCH
    # Whether this is the call that is meant to raise.
    faulty: bool = False
    # Its place among the calls that were drawn, and the trait that changes one of its tensors.
    index: int = 0
    change: str = ""


@dataclass(frozen=True)
class Input:
    """A parameter of forward."""

    name: str
    # The source of its argument in a call, or None to leave it out.
    argument: Callable[[CallSetup], str | None]
    annotation: str = ""
    default: str = ""
    # Whether its first dimension is the batch.
    batched: bool = False


@dataclass
class Owner:
    """A module class, and an instance that has run its __init__ so far."""

    name: str
    # Of a class of its own, which a program may give attributes.
    instance: torch.nn.Module = field(default_factory=lambda: type("Module", (torch.nn.Module,), {})())
    annotations: list[str] = field(default_factory=list)
    init: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)


class Program:
    def __init__(self, chooser: Chooser, policy: Policy, size: int) -> None:
        self.chooser, self.policy, self.size = chooser, policy, size
        self.journal = Journal()
        self.globals: dict[str, Any] = sandbox.new_globals()
        self.definitions: list[str] = []
        self.inputs: list[Input] = []
        self.operators: list[str] = []
        self.features: list[str] = []
        self.taken: list[str] = []
        # Tensors whose memory must not be written, and those that outlive a call.
        self.read_only: list[torch.Tensor] = []
        self.state: list[torch.Tensor] = []
        # Statements of the hook that runs before each call, and those that make what arguments share.
        self.before_call: list[str] = []
        self.shared: list[str] = []
        self.least_calls = 1
        # Whether a global or a class holds state, which all the models of one file then share.
        self.has_outside_state = False
        # The functions that may hold no graph break.
        self.unbroken: list[str] = []

    def ask_for_calls(self, count: int) -> None:
        self.journal.assign(self, "least_calls", max(self.least_calls, count))

    @property
    def remaining(self) -> int:
        return self.size - len(self.operators)

    def spend(self, operator: str) -> None:
        """Count one operator call, or reject it if the options or the size forbid it."""
        options = self.policy.options
        require(self.remaining > 0 and operator not in options.disable)
        require(not options.only_ops or operator in options.only_ops)
        if operator in options.avoid and operator not in options.enable and not options.only_ops:
            require(not self.chooser.chance(1 - AVOIDED))
        self.journal.append(self.operators, operator)

    def note(self, feature: str) -> None:
        self.journal.append(self.features, feature)

    def uses(self, feature: str, odds: float = 1) -> bool:
        """Decide whether to use a feature here, and record it if so."""
        used = feature in self.policy.on and self.chooser.chance(odds)
        if used:
            self.note(feature)
        return used

    def has_tag(self, tags: str) -> bool:
        return not self.policy.tags.isdisjoint(tags.split())

    def define(self, text: str) -> None:
        """Add a class or a function to the top of the file."""
        sandbox.execute(text, self.globals)
        self.journal.append(self.definitions, text)
