"""What a stage is. Ours and those of plug-ins are the same thing: docs/stages.md shows how."""

from __future__ import annotations

import dataclasses
import enum
import functools
import importlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import MISSING, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from torchtrip.oracles.types.experiment import Context, Experiment
from torchtrip.oracles.types.mismatch import Audit, Mismatch, Phase
from torchtrip.oracles.types.reach import Table
from torchtrip.oracles.types.verdicts import Kind

if TYPE_CHECKING:
    import torch

    from torchtrip.oracles.compare.hazards import Hazard
    from torchtrip.oracles.eager.case import Case
    from torchtrip.oracles.types.capture import Capture

# Python source, or a function that writes it for one case.
Code = str | Callable[["Capture"], str]
Cost = Literal["quick", "normal", "slow"]
# For each setting of one kind, by its name in `COMPILER_SETTINGS`, the values to try.
SettingChoices = Mapping[str, Sequence[Any]]
# In the counts of a result.
GRAPH_BREAKS = "graph breaks"
# In a capture's `notes`: a function that gives a guard's refusal of the last call, which was made anyway.
REJECTED = "rejected"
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


@dataclass(frozen=True)
class Intermediate:
    """A tensor that a converted model computes on the way to its result."""

    tensor: torch.Tensor
    # The converter's names for the module that makes it, and for those that read it. Empty if it has none.
    made_in: str = ""
    read_in: tuple[str, ...] = ()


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


@dataclass(frozen=True)
class Setup:
    """What the stage needs, and how a process is readied for it."""

    # Requirements, in which {torch} is torch's release. Entries record the versions of `packages`.
    packages: tuple[str, ...] = ()
    other_packages: tuple[str, ...] = ()
    # Runs once, before the case file and the imports. A function is given the source that the lines are
    # for, so that it can leave out what that does not use, or None for any source.
    setup_code: str | Callable[[str | None], str] = ""
    # Modules to import once, before workers fork, and what imports them. They must not start threads.
    imports: tuple[str, ...] = ()
    importer: Callable[[str], object] = importlib.import_module
    # None where the stage works, or works with the options that a path gives. Else the reason and the remedy.
    probe: Callable[[], str | None] = lambda: None
    probe_options: Callable[[Mapping[str, Any]], str | None] = lambda options: None
    # A case file of which it takes something, where it takes nothing of an ordinary model.
    example: str = ""
    # The registry sets this.
    is_plugin: bool = False

    def code_for(self, source: str | None) -> str:
        return self.setup_code if isinstance(self.setup_code, str) else self.setup_code(source)


@dataclass(frozen=True)
class Running:
    """How the stage converts and is called, where its code does not say it all."""

    # With a function here, that is what runs, and the stage's code is only pasted into reproducers.
    apply: Callable[[Any, Capture], Any] | None = None
    # Wraps what `runner_code` leaves. The buffers are compared if the result has `named_buffers`.
    runner: Callable[[Any, Capture], Callable[..., Any]] = lambda artifact, capture: artifact
    # Follows the last stage's `runner_code`, where this stage changes how the model takes its arguments.
    calling_code: Code = ""
    # Wraps the callable of any path with this stage in it, to refuse the calls that this stage would.
    guard: Callable[[Callable[..., Any], Capture], Callable[..., Any]] | None = None
    # A context around the whole run. It limits threads, and puts back the settings that the code changes.
    settings: Callable[[], Any] | None = None
    # Given the options, another such context.
    option_settings: Callable[[Mapping[str, Any]], Context] = lambda options: nullcontext()
    # Given the case, a third: for a stage whose code applies the case's `COMPILER_SETTINGS`.
    case_settings: Callable[[Case], Context] = lambda case: nullcontext()
    # A context around each phase of this stage, in which it may explain an error better, or refuse.
    watch: Callable[[Capture, Phase], AbstractContextManager[Any]] | None = None
    # Where the converted model lives, and so where inputs are moved.
    device: str | None = None
    # Given the options: a device to which the whole case is moved, so that eager runs there too.
    eager_device: Callable[[Mapping[str, Any]], str | None] = lambda options: None
    # The variables of `code` that `load_code` and `runner_code` need, if another torch may run those.
    saves: tuple[str, ...] = ()
    # Whether it plans its memory ahead, and so needs an upper bound on each dynamic size.
    needs_bounds: bool = False
    # Given the options: whether it makes constants of the weights, which it does only under no_grad.
    # Eager then runs under no_grad too, and neither side follows `before_call` after call 0.
    freezes: Callable[[Mapping[str, Any]], bool] = lambda options: False
    # Whether it changes the results by design. Its code then sets `eager` to the model to compare with.
    replaces_eager: bool = False
    # For such a stage: another that does the part of its work which must equal eager. That one is run too.
    exact_part: str = ""


@dataclass(frozen=True)
class Checks:
    """What must hold beside equal results. These are asked once every call has passed."""

    # Raises where a check fails.
    audit: Callable[[Any, Capture], None] | None = None
    # How many of the model's operators the backend took, and how many there are.
    # A backend that took none has not passed: its verdict is `unsupported`, under the rule `idle`.
    share: Callable[[Any, Capture], tuple[int, int]] | None = None
    idle: Rule = Rule(
        "nothing-taken", "the backend took none of the operators, so equal results show nothing"
    )


@dataclass(frozen=True)
class Limits:
    """Where the stage differs from eager by design, beyond its `rules` and what it `loses`."""

    # Limits on raising where eager raises, matched against eager's error.
    unchecked: tuple[Rule, ...] = ()
    # For a stage that records one run: a text that differs just when something baked in differs,
    # and the rule that then applies.
    fingerprint: Callable[[Any], str] | None = None
    specialized: Rule | None = None
    # The rule for what the stage assumes of its example without a check, where this later call breaks it.
    assumption: Callable[[Capture, int], Rule | None] | None = None
    # Whether it traces the program again, and so bakes in more of what an earlier stage's `assumption` names.
    retraces: bool = False
    # Whether this conversion draws from a generator of its own, where `loses` cannot say so once for all.
    own_generator: Callable[[Capture], bool] | None = None
    # Settings under which it draws eager's random numbers. A model that draws is converted under them too.
    eager_draws: Callable[[Capture], AbstractContextManager[Any] | None] = lambda capture: None
    # Whether it may go on in float32 where eager rounds to a half type.
    skips_half_casts: Callable[[Capture], bool] = lambda capture: False
    # The results that this backend leaves open, though torch's eager kernels do not.
    undefined: tuple[Hazard, ...] = ()
    # Whether it is to reject eager's invalid arguments, though it `loses` the errors that depend on values.
    validates_arguments: bool = False
    # Whether it is safe to call with inputs that an earlier stage's `guard` rejects.
    checks_inputs: bool = False


@dataclass(frozen=True)
class Usual:
    """How people write a stage whose own code must take any model. A reproducer tries this first."""

    # What replaces the stage's fields, and an expression of `model` and `args` that gives a list of outputs.
    fields: Mapping[str, Any]
    call: str = "model(*args)"
    fits: Callable[[Capture], bool] = lambda capture: True


@dataclass(frozen=True)
class Diagnosis:
    """How to look inside the stage."""

    usual: Usual | None = None
    # Given a way to run a failing case again, and the options, it names the parts at fault, coarse to fine.
    culprit: Callable[[Experiment, Mapping[str, Any]], Iterable[str]] | None = None
    # Given the options and a failure, the lines that a reproducer starts with, in place of `option_settings`.
    # It may ask whether the failure stays the very same with some of the stage's fields replaced.
    preamble: Callable[[Mapping[str, Any], Mismatch, Callable[..., bool]], str] | None = None
    # The options that are left out where a setting of `simpler` is tried.
    own_options: tuple[str, ...] = ()
    # The first settings of `simpler`, whose faults are not those of a later one, or of a user's backend.
    upstream: tuple[str, ...] = ()
    # An exported program in the operators that the backend sees, where those are not the core ATen ones.
    decompose: Callable[[Any], Any] | None = None
    # The artifact as text, for a bug report. A function with a parameter named `capture` is given that too.
    graph: Callable[..., str] | None = None
    # Given the artifact or its file, and a copy of the code's variables to change: an artifact that leaves in
    # the list what each call computes. Exported programs and TorchScript modules need none.
    intermediates: Callable[[Any, dict[str, Any], list[Intermediate]], Any] | None = None
    # Given the options, the backend's tables of which a campaign reports its coverage.
    tables: Callable[[Mapping[str, Any]], Sequence[Table]] = lambda options: ()


@dataclass(frozen=True)
class Fuzzing:
    """What a campaign writes for the stage, and how it spends its time on it."""

    # The tags of docs/stages.md, and the features, operators and layers not to write.
    tags: tuple[str, ...] = ("foreign",)
    avoid: tuple[str, ...] = ()
    # Given the options and whether a case has a backward, the kinds of setting that the case may change.
    setting_choices: Callable[[Mapping[str, Any], bool], Sequence[SettingChoices]] | None = None
    # Whether it takes so few programs that a campaign writes cases for it alone.
    own_cases: bool = False
    # Scales the share of a campaign's time that each path with this stage gets.
    weight: float = 1.0
    # Milliseconds even on first use, up to seconds, or a run of a C++ compiler. It sets time limits.
    cost: Cost = "normal"
    # How many programs of ten operators a campaign sends together, where much of the cost is fixed.
    batch: int = 1
    # Given the options, whether those are joined into one model.
    joins: Callable[[Mapping[str, Any]], bool] = lambda options: True
    # A setting with which it does most of its work for less. Reductions use it where it fails alike.
    stand_in: str = ""
    # Speed patches: each patches the backend for the rest of the process. Only campaigns use them.
    savings: tuple[Callable[[], None], ...] = ()
    # Given the options, converts a tiny model before workers fork, to fill lazy tables. It starts no thread.
    warm_up: Callable[[Mapping[str, Any]], object] | None = None


@dataclass(frozen=True, init=False, eq=False)
class Stage:
    """Every field is a keyword, also those of the groups: `Stage(..., batch=8).fuzzing.batch` is 8."""

    name: str
    # Kinds of artifact, such as "module" and "exported". A stage follows one that gives what it takes.
    takes: str
    gives: str
    # Names it in findings, where another stage has the same name.
    label: str = ""
    # Turns `model` into this stage's artifact, again named `model`. It has `torch`, and `args` and `kwargs`
    # of the example call.
    code: Code = ""
    # Follows `code`, and reads back what that saved. An error here ranks as `unloadable`.
    load_code: Code = ""
    # If the path ends here, makes `model` callable like eager's.
    runner_code: Code = ""
    # By name: bool, int, str, or a tuple of the words that it may be.
    options: Mapping[str, Any] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    loses: frozenset[Aspect] = frozenset()
    # What does a part of this stage's work. A bug that one of these shows too is theirs. Each is the name of
    # a stage, or a setting of one of this stage's options: see `plainer` and `swaps` in paths.py.
    simpler: tuple[str, ...] = ()
    # By group, the paths with this stage that belong to it.
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    setup: Setup = field(default_factory=Setup)
    running: Running = field(default_factory=Running)
    checks: Checks = field(default_factory=Checks)
    limits: Limits = field(default_factory=Limits)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    fuzzing: Fuzzing = field(default_factory=Fuzzing)

    def __init__(self, name: str, takes: str, gives: str, **given: Any) -> None:
        own = _taken(Stage, given)
        for part in dataclasses.fields(self)[3:]:
            value = own.get(
                part.name, part.default if part.default_factory is MISSING else part.default_factory()
            )
            if part.name in _GROUPS:
                value = dataclasses.replace(value, **_taken(type(value), given))
            vars(self)[part.name] = value
        if given:
            raise TypeError(f"a Stage has no field {next(iter(given))!r}")
        vars(self).update(
            name=name,
            takes=takes,
            gives=gives,
            label=self.label or name,
            loses=frozenset(self.loses),
            groups={group: _items(paths) for group, paths in self.groups.items()},
            options={option: _option_type(option, kind) for option, kind in self.options.items()},
        )

    def changed(self, **fields: Any) -> Stage:
        return dataclasses.replace(self, **fields)

    @functools.cached_property
    def info(self) -> StageInfo:
        fuzzing = self.fuzzing
        known = {
            **vars(self),
            **vars(self.setup),
            **vars(self.running),
            **vars(self.diagnosis),
            **vars(fuzzing),
            "has_culprit": self.diagnosis.culprit is not None,
            "has_speed_patches": bool(fuzzing.savings or fuzzing.warm_up) or fuzzing.batch > 1,
        }
        return StageInfo(**_taken(StageInfo, known))


_GROUPS = ("setup", "running", "checks", "limits", "diagnosis", "fuzzing")


@dataclass(frozen=True)
class StageInfo:
    """What the controlling process knows of a stage. It is plain data, so it can leave the worker."""

    name: str
    takes: str
    gives: str
    label: str
    options: Mapping[str, Any] = field(hash=False)
    simpler: tuple[str, ...]
    groups: Mapping[str, tuple[str, ...]] = field(hash=False)
    own_options: tuple[str, ...]
    upstream: tuple[str, ...]
    example: str
    is_plugin: bool
    packages: tuple[str, ...]
    other_packages: tuple[str, ...]
    imports: tuple[str, ...]
    saves: tuple[str, ...]
    exact_part: str
    tags: tuple[str, ...]
    own_cases: bool
    weight: float
    cost: Cost
    batch: int
    stand_in: str
    has_culprit: bool
    has_speed_patches: bool

    @property
    def settings(self) -> list[str]:
        """Those of `simpler`, such as "backend=eager"."""
        return [entry for entry in self.simpler if "=" in entry]


def _taken(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Takes this dataclass's fields out of `given`. A list or a lone item may stand for a tuple."""
    return {
        part.name: _items(given.pop(part.name)) if isinstance(part.default, tuple) else given.pop(part.name)
        for part in dataclasses.fields(kind)
        if part.name in given
    }


def _items(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | Rule) or callable(given) else tuple(given)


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
