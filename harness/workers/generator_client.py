"""Asks workers of torchtrip's own interpreter for generated cases."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker

# Only workers import this module, since generating runs torch.
_SERVICES = "torchtrip.generators.generate"
# A case takes milliseconds. These limits only end an operator that loops or allocates without end.
_LIMITS = Limits(seconds=20, gigabytes=4)
_CASES_PER_WORKER = 2000

FIRST_RUN_NOTE = "reading torch's operator database, once for each version: about a minute"


@dataclass(frozen=True)
class GeneratedCase:
    source: str
    operators: list[str]
    features: list[str]


class GeneratorFailure(Exception):
    """Generating runs each statement eagerly, and eager can crash too."""


class GeneratorClient:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._local = threading.local()

    def choices(self) -> dict[str, Any]:
        return dict(self._worker().ask(f"{_SERVICES}:choices"))

    def validate(self, options: GeneratorOptions) -> None:
        try:
            self._worker().ask(f"{_SERVICES}:validate", options=options)
        except Raised as error:
            raise (BadInput(error.text) if error.name == "OptionsError" else Problem(str(error))) from None

    def write(self, seed: int, index: int, options: GeneratorOptions) -> GeneratedCase:
        try:
            fields = self._worker().ask(
                f"{_SERVICES}:generate", _LIMITS, seed=seed, index=index, options=options
            )
            return GeneratedCase(**fields)
        except (Lost, Raised) as error:
            self._interpreter.check_open()
            raise GeneratorFailure(str(error)) from None

    def _worker(self) -> Worker:
        worker: Worker | None = getattr(self._local, "worker", None)
        if worker is None or not worker.alive or self._local.uses >= _CASES_PER_WORKER:
            if worker:
                worker.close()
            try:
                worker = self._interpreter.fork((_SERVICES,), f"{_SERVICES}:prepare")
            except (Lost, Raised, OSError) as error:
                self._interpreter.check_open()
                raise Problem(f"cannot start the generator: {error}") from None
            self._local.worker, self._local.uses = worker, 0
        self._local.uses += 1
        return worker
