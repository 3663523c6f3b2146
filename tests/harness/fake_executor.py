"""An executor that runs nothing, for the tests of scheduling and triage. Its bugs are words in the source."""

import dataclasses
import textwrap
import threading
import types
from collections.abc import Callable

from torchtrip import Stage
from torchtrip.generators.base.generated import Generated
from torchtrip.harness.workers.build import Build
from torchtrip.harness.workers.executor import Executor, Patched
from torchtrip.harness.workers.interpreters import Interpreters, Setup
from torchtrip.harness.workers.process import Limits
from torchtrip.oracles.types import words
from torchtrip.oracles.types.mismatch import Error, Mismatch, Phase, Value
from torchtrip.oracles.types.request import Outcome
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.verdicts import Kind, Rank, Verdict

STAGES = (
    Stage("trace", "module", "torchscript", cost="quick", groups={"default": ["trace"]}),
    Stage("script", "module", "torchscript", cost="quick", groups={"default": ["script"]}),
    Stage(
        "freeze", "torchscript", "torchscript", cost="quick", groups={"maintained-cheap": ["script+freeze"]}
    ),
    Stage("save", "torchscript", "torchscript", cost="quick"),
)
OPERATORS = ("sin", "cos", "tanh", "exp", "abs", "neg", "erf")


def program(*operators):
    """Each operator gives one output, so that any of them can go."""
    lines = [f"{name} = x.{operator}()" for name, operator in zip("abcdef", operators, strict=False)]
    body = textwrap.indent("\n".join((*lines, f"return {', '.join('abcdef'[: len(lines)])}")), " " * 8)
    return (
        f"import torch\n\n\nclass Model(torch.nn.Module):\n    def forward(self, x):\n{body}\n\n\n"
        "def get_inputs():\n    return [torch.randn(3)]\n"
    )


@dataclasses.dataclass
class Bug:
    """A case fails on each path with this stage if it has all the operators."""

    operators: tuple[str, ...]
    stage: str = "trace"
    kind: Kind = Kind.VALUE
    error: Error | None = None
    when: Callable = lambda request: True

    def shows_in(self, request):
        has_all = all(f".{name}(" in request.input.source for name in self.operators)
        return has_all and self.stage in request.path.names and self.when(request)

    def result(self, path):
        values = {} if self.error else {"expected": Value("int", ("1",)), "actual": Value("int", ("2",))}
        mismatch = Mismatch(self.kind, self.stage, Phase.CALL, 0, ("output",), error=self.error, **values)
        return words.finding(path, mismatch, Rank.CRASH if self.error else Rank.WRONG_RESULT)


class FakeExecutor(Executor):
    def __init__(self):
        environment = {"torch": "2.9.0+git1a2b3c4", "python": "3.11", "platform": "linux", "cpu": "AVX2"}
        self.build = Build(environment, tuple(stage.info for stage in STAGES))
        self.limits = Limits(60, 4)
        self.bugs, self.unavailable = [], {}
        # Those of a pass.
        self.errors = None
        # Each request that has run, in order.
        self.requests = []
        self._clock = threading.local()

    def cpu_seconds(self):
        return getattr(self._clock, "seconds", 0.0)

    def run(self, request):
        self._clock.seconds = self.cpu_seconds() + 0.5
        history = tuple(earlier.input.source for earlier in self.requests[-1:])
        self.requests.append(request)
        if "abort(" in request.input.source:
            return Outcome(Result(request.path, Verdict.INVALID, "eager crashed"))
        bug = next((bug for bug in self.bugs if bug.shows_in(request)), None)
        passed = Result(request.path, Verdict.PASS, errors=self.errors)
        return Outcome(bug.result(request.path) if bug else passed, history=history)

    def call(self, service, request, **arguments):
        return {"runs": True} if service == "record" else None

    def why_unavailable(self, path):
        return self.unavailable.get(path)


class FakeInterpreters(Interpreters):
    def __init__(self, executor):
        self._setup, self._started, self.executors = Setup(), {}, [executor]
        self.generator = types.SimpleNamespace(
            validate=lambda options: None,
            write=_write,
            is_first_run=lambda: False,
            catalogues=lambda options: {},
        )
        self.has_speed_patches = False

    def fastest_for(self, path, probes=False):
        executor = self.executor_for(path)
        return Patched(executor) if self.has_speed_patches else executor


def _write(seed, index, options, seeded=()):
    operators = [OPERATORS[(seed + index * step) % len(OPERATORS)] for step in (1, 3)]
    return Generated(program(*operators), tuple(operators))
