"""Asks for generated cases. They are written in the build that will run them, and from its catalogues."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchtrip.generators.base import cache
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.harness.problems import BadInput, Problem
from torchtrip.harness.workers.interpreter import Interpreter
from torchtrip.harness.workers.process import Limits, Lost, Raised, Worker
from torchtrip.oracles.types import records

# Only workers import this module, since generating runs torch.
_SERVICES = "torchtrip.generators.generate"
# A case takes milliseconds. These limits only end an operator that loops or allocates without end.
_LIMITS = Limits(seconds=20, gigabytes=4)
_CASES_PER_WORKER = 2000

FIRST_RUN_NOTE = "reading torch's operator database, once for each version: about a minute"


class GeneratorFailure(Exception):
    """Generating runs each statement eagerly, and eager can crash too."""


@dataclass
class _Held:
    """One thread's worker in one interpreter."""

    worker: Worker
    # What its parent had read when it forked.
    read: set[GeneratorOptions] = field(default_factory=set)
    uses: int = 0


class GeneratorClient:
    def __init__(self, running: Sequence[Interpreter], choose: Callable[[Sequence[str]], Interpreter]):
        """`choose` gives the interpreter that writes for some paths."""
        self._running, self._choose = running, choose
        self._held: dict[tuple[int, Interpreter], _Held] = {}
        self._warn = functools.cache(logging.getLogger("torchtrip").warning)

    def is_first_run(self) -> bool:
        """Whether a build has yet to read its operator database."""
        for interpreter in self._running:
            with _starting(interpreter):
                worker = interpreter.fork((_SERVICES,), f"{cache.__name__}:is_filled")
                with contextlib.closing(worker):
                    if not worker.ask(f"{cache.__name__}:is_filled"):
                        return True
        return False

    def choices(self) -> dict[str, Any]:
        return dict(self.ask("choices", GeneratorOptions()))

    def validate(self, options: GeneratorOptions) -> None:
        """A name is known if any of the builds has it."""
        errors = []
        for interpreter in self._running:
            try:
                self._worker(interpreter, GeneratorOptions()).ask(f"{_SERVICES}:validate", options=options)
            except Raised as error:
                if error.name != "OptionsError":
                    raise Problem(str(error)) from None
                errors.append(error.text)
        if len(errors) == len(self._running):
            raise BadInput(errors[0])

    def write(
        self, seed: int, index: int, options: GeneratorOptions, seeded: tuple[str, ...] = ()
    ) -> Generated:
        return self._case("generate", options, seed=seed, index=index, seeded=seeded)

    def mutate(
        self, seed: int, index: int, parent: Generated, donor: Generated, options: GeneratorOptions
    ) -> Generated:
        return self._case("mutate", options, seed=seed, index=index, parent=parent, donor=donor)

    def catalogues(self, options: GeneratorOptions) -> dict[str, int]:
        """The number of items in each that suits the options."""
        aims = (dataclasses.replace(options, enable=(name,)) for name in self.ask("catalogue_names", options))
        sizes = {aim.enable[0]: self.ask("catalogue_size", aim, options=aim) for aim in aims}
        return {name: size for name, size in sizes.items() if size and name not in options.disable}

    def _case(self, name: str, options: GeneratorOptions, **arguments: Any) -> Generated:
        return records.load(Generated, self.ask(name, options, _LIMITS, options=options, **arguments))

    def ask(self, name: str, aim: GeneratorOptions, limits: Limits = Limits(), /, **arguments: Any) -> Any:
        """Call a function of generate.py, in the build that runs the paths of `aim`."""
        interpreter = self._choose(aim.paths)
        try:
            return self._worker(interpreter, aim).ask(f"{_SERVICES}:{name}", limits, **arguments)
        except (Lost, Raised) as error:
            interpreter.check_open()
            raise GeneratorFailure(str(error)) from None

    def _worker(self, interpreter: Interpreter, options: GeneratorOptions) -> Worker:
        """Its parent reads what these options need: once, and free of the limit on one case."""
        aim = GeneratorOptions(options.paths, enable=options.enable)
        held = self._held.get(key := (threading.get_ident(), interpreter))
        if not (held and held.worker.alive and aim in held.read and held.uses < _CASES_PER_WORKER):
            read = {aim}
            if held:
                read |= held.read if held.worker.alive else set()
                held.worker.close()
            with _starting(interpreter):
                worker = interpreter.fork(
                    (_SERVICES,), f"{_SERVICES}:prepare", drawn=cache.drawn(), options=aim
                )
                for failure in worker.ask(f"{cache.__name__}:failures"):
                    self._warn("torchtrip: in %s, %s", interpreter.python, failure)
            held = self._held[key] = _Held(worker, read)
        held.uses += 1
        return held.worker


@contextlib.contextmanager
def _starting(interpreter: Interpreter) -> Iterator[None]:
    try:
        yield
    except (Lost, Raised, OSError) as error:
        interpreter.check_open()
        raise Problem(f"cannot start the generator: {error}") from None
