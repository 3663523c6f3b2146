"""What a stage is. Ours and those of plug-ins are the same thing: docs/architecture.md shows how."""

from __future__ import annotations

import dataclasses
import enum
import importlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from torchtrip.oracles.types.experiment import Experiment
from torchtrip.oracles.types.mismatch import Audit, Phase
from torchtrip.oracles.types.verdicts import Kind

if TYPE_CHECKING:
    import torch

    from torchtrip.oracles.types.capture import Capture

# Python source, or a function that writes it for one case.
Code = str | Callable[["Capture"], str]
# In the counts of a result.
GRAPH_BREAKS = "graph breaks"
OPTION_TYPES = {kind.__name__: kind for kind in (bool, int, str)}


class Aspect(enum.Enum):
    """What can be observed besides the output tensors, and what a stage may by design not preserve."""

    STRUCTURE = "structure"  # containers and Python values in the output
    MUTATION = "mutation"  # writes to the inputs
    STATE = "state"  # buffers across calls
    ATTRIBUTES = "attributes"  # plain Python attributes across calls
    ALIASING = "aliasing"
    GRADIENT = "gradient"
    EXCEPTIONS = "exceptions"  # raising where eager raises
    RANDOM = "random"  # drawing eager's numbers in a program that seeds itself


@dataclass(frozen=True)
class Rule:
    """A documented limit. It excuses an error whose `Type: text` matches `pattern`, or is raised by name."""

    name: str
    reason: str
    pattern: str | None = None

    def matches(self, message: str) -> bool:
        return self.pattern is not None and re.search(self.pattern, message, re.DOTALL) is not None

    def refusal(self, detail: str = "") -> Unsupported:
        """Raise this to give the verdict `unsupported`, under this rule."""
        return Unsupported(self, detail)


class Unsupported(Exception):
    def __init__(self, rule: Rule, detail: str = "") -> None:
        super().__init__(detail)
        self.rule = rule


class Unloadable(Exception):
    """An audit raises this from the error of a file that it saved and cannot load."""


class AuditFailure(Exception):
    def __init__(
        self, kind: Kind, audit: Audit, operator: str | None = None, call: int | None = None
    ) -> None:
        super().__init__(audit.summary)
        self.kind, self.audit, self.operator, self.call = kind, audit, operator, call


@dataclass(frozen=True, kw_only=True)
class _Facts:
    # Names it in findings, where another stage has the same name.
    label: str = ""
    # By name: bool, int, str, or a tuple of the words that it may be.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # Requirements, in which {torch} is torch's release. Entries record the versions of `packages`.
    packages: tuple[str, ...] = ()
    other_packages: tuple[str, ...] = ()
    # By group, the paths with this stage that belong to it.
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # Milliseconds even on first use, up to seconds, or a run of a C++ compiler. It sets time limits.
    cost: Literal["quick", "normal", "slow"] = "normal"
    # For the generator: the tags of docs/architecture.md, and the names that it must not write.
    tags: tuple[str, ...] = ("foreign",)
    avoid: tuple[str, ...] = ()
    # More such names, by the setting of an option under which they apply. That path gets cases of its own.
    avoid_with: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # Whether it takes so few programs that a campaign writes cases for it alone.
    own_cases: bool = False
    # Scales the share of a campaign's time that each path with this stage gets.
    weight: float = 1.0
    # Settings of one option, each doing less than the next, and then the default. A finding is blamed on the
    # first that shows it. All but the default cost what a "normal" stage does, and lack `own_options`.
    plainer: tuple[str, ...] = ()
    own_options: tuple[str, ...] = ()
    # Where the converted model lives, and so where inputs are moved.
    device: str | None = None
    # The variables of `code` that `load_code` and `runner_code` need, if another torch may run those.
    saves: tuple[str, ...] = ()
    # How many programs a campaign puts into one conversion, where most of its cost is fixed.
    batch: int = 1
    # A cheaper path through the same backend. A bug that it shows too is reduced and filed there.
    same_backend: str | None = None


@dataclass(frozen=True)
class StageInfo(_Facts):
    """What the controlling process knows of a stage. It is plain data, so it can leave the worker."""

    name: str
    takes: str
    gives: str
    imports: tuple[str, ...]
    simpler: tuple[str, ...]
    has_culprit: bool
    has_savings: bool


@dataclass(frozen=True)
class Stage(_Facts):
    name: str
    # Kinds of artifact, such as "module" and "exported". A stage follows one that gives what it takes.
    takes: str
    gives: str
    # With a function here, that is what runs, and the stage's code is only pasted into reproducers.
    apply: Callable[[Any, Capture], Any] | None = None
    # Wraps what `runner_code` leaves. The buffers are compared if the result has `named_buffers`.
    runner: Callable[[Any, Capture], Callable[..., Any]] = lambda artifact, capture: artifact
    # None where the stage works, or else the reason and the remedy.
    probe: Callable[[], str | None] = lambda: None
    rules: tuple[Rule, ...] = ()
    loses: frozenset[Aspect] = frozenset()
    # Modules to import once, before workers fork. They must not start threads.
    imports: tuple[str, ...] = ()
    # Turns `model` into this stage's artifact, again named `model`. It has `torch`, and `args` and `kwargs`
    # of the example call. If the path ends here, `runner_code` then makes `model` callable like eager's.
    code: Code = ""
    runner_code: Code = ""
    # Stages whose work this one includes. A bug that one of them shows too is theirs.
    simpler: tuple[str, ...] = ()
    # Lines to put before `code` where it cannot take this model as it is.
    adapter_code: Callable[[Capture], str] | None = None
    # Whether the stage plans its memory ahead, and so needs an upper bound on each dynamic size.
    needs_bounds: bool = False
    # Moves an input, where naming a `device` is not enough.
    place: Callable[[torch.Tensor], torch.Tensor] | None = None
    # A context around the whole run. It limits threads, and puts back the settings that the code changes.
    settings: Callable[[], Any] | None = None
    # Checks beyond equal results, made once those have passed. It raises where one fails.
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
    # The stage's steps by name, each from artifact to artifact, where torch lets them run singly.
    passes: Callable[[], Sequence[tuple[str, Callable[[Any], Any]]]] | None = None

    _: dataclasses.KW_ONLY
    # Imports one of `imports`, where that takes more care than usual.
    importer: Callable[[str], object] = importlib.import_module
    # Follows `code`, and reads back what that saved. An error here ranks as `unloadable`.
    load_code: Code = ""
    # Follows the last stage's `runner_code`, where this stage changes how the model takes its arguments.
    calling_code: Code = ""
    # Wraps the callable of any path with this stage in it, to refuse the calls that this stage would.
    guard: Callable[[Callable[..., Any], Capture], Callable[..., Any]] | None = None
    # Runs once, before the case file and the imports. A function is given the source that the lines are
    # for, so that it can leave out what that does not use, or None for any source.
    setup_code: str | Callable[[str | None], str] = ""
    # As `probe`, for the options that a path gives.
    probe_options: Callable[[Mapping[str, Any]], str | None] = lambda options: None
    # A context around each phase of this stage, in which it may explain an error better, or refuse.
    watch: Callable[[Capture, Phase], AbstractContextManager[Any]] | None = None
    # How many of the model's operators the backend took, and how many there are, once every call has run.
    # A backend that took none has not passed: its verdict is `unsupported`, under the rule `idle`.
    share: Callable[[Any, Capture], tuple[int, int]] | None = None
    idle: Rule = Rule(
        "nothing-taken", "the backend took none of the operators, so equal results show nothing"
    )
    # Whether it changes the results by design. Its code then sets `eager` to the model to compare with.
    replaces_eager: bool = False
    # Whether it traces the program again, and so bakes in more of what an earlier stage's `assumption` names.
    retraces: bool = False
    # Whether this conversion draws from a generator of its own, where `loses` cannot say so once for all.
    own_generator: Callable[[Capture], bool] | None = None
    # Settings under which it rounds wherever eager does. A wrong value that they cure is only `rounding`.
    eager_rounding: Callable[[Capture], AbstractContextManager[Any] | None] | None = None
    # Given a way to run a failing case again, and the options, it names the parts at fault, coarse to fine.
    culprit: Callable[[Experiment, Mapping[str, Any]], Iterable[str]] | None = None
    # An exported program in the operators that the backend sees, where those are not the core ATen ones.
    decompose: Callable[[Any], Any] | None = None
    # Patch the backend, for the rest of the process, so that it converts faster. Only campaigns use them.
    savings: tuple[Callable[[], None], ...] = ()
    # Given the options, converts a tiny model before workers fork, to fill lazy tables. It starts no thread.
    warm_up: Callable[[Mapping[str, Any]], object] | None = None
    # In place of `graph`, for a device that has a graph only while a call runs.
    graph_of_call: Callable[[Any, Capture], str] | None = None

    def __post_init__(self) -> None:
        """Lists and sets are welcome, and a lone string is one item."""
        for name in (
            "rules",
            "unchecked",
            "imports",
            "simpler",
            "tags",
            "avoid",
            "saves",
            "plainer",
            "own_options",
        ):
            vars(self)[name] = _items(getattr(self, name))
        vars(self).update(
            label=self.label or self.name,
            loses=frozenset(self.loses),
            packages=_items(self.packages),
            other_packages=_items(self.other_packages),
            groups={group: _items(paths) for group, paths in self.groups.items()},
            options={name: _option_type(name, kind) for name, kind in self.options.items()},
        )

    def setup_for(self, source: str | None) -> str:
        return self.setup_code if isinstance(self.setup_code, str) else self.setup_code(source)

    @property
    def has_culprit(self) -> bool:
        return self.culprit is not None

    @property
    def has_savings(self) -> bool:
        return bool(self.savings or self.warm_up) or self.batch > 1

    @property
    def info(self) -> StageInfo:
        return StageInfo(**{part.name: getattr(self, part.name) for part in dataclasses.fields(StageInfo)})


def _items(given: Collection[Any] | str | Rule) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | Rule) else tuple(given)


def _option_type(name: str, kind: Any) -> str | tuple[str, ...]:
    """A type goes by its name, so that it can be sent as JSON."""
    kind = getattr(kind, "__name__", kind)
    if isinstance(kind, list | tuple):
        return tuple(map(str, kind))
    if kind not in OPTION_TYPES:
        raise TypeError(f"the option {name} must be bool, int, str or a tuple of words, not {kind}")
    return str(kind)


def package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]
