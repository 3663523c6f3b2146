"""Runs the finished model. Writing ran each block once and only on the first call, which proves less."""

from __future__ import annotations

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.program import printer
from torchtrip.generators.program.program import Program
from torchtrip.generators.program.signature import Call

# As when a case file is run, so that the values seen here are the ones that will be used.
_MODEL_SEED, _INPUT_SEED = 0, 1
# A call that raises by accident tests only that the path raises too, which is worth a little.
_ACCIDENT_ODDS = 0.05
# The call that the feature failing-calls makes raise. Good ones come before and after it.
FAILING_CALL = 1


def run_finished_model(program: Program, model_class: str, calls: list[Call]) -> list[Call]:
    """The calls worth keeping. Rejects the program if its first call fails."""
    sandbox.execute(model_class, program.globals)
    torch.default_generator.manual_seed(_MODEL_SEED)
    model = sandbox.evaluate("Model()", program.globals).train(program.has_tag("training"))
    sandbox.execute(printer.hook(program.before_call), program.globals)
    _make_shared(program)
    kept: list[Call] = []
    for call in calls:
        before = torch.get_rng_state()
        _make_shared(program)
        torch.set_rng_state(before)
        args, kwargs = sandbox.evaluate(call.source(), program.globals)
        after = torch.get_rng_state()
        try:
            with torch.set_grad_enabled(torch.is_grad_enabled()):
                program.globals["before_call"](model, len(kept))
                model(*args, **kwargs)
        except Exception as error:
            if call.setup.first:
                raise Reject from error
            if call.setup.index == FAILING_CALL and "failing-calls" in program.features:
                kept.append(call)
                torch.set_rng_state(after)
                continue
            # Python's own arithmetic raises for some arguments, and a compiler has to as well.
            meant = call.setup.faulty or isinstance(error, ZeroDivisionError | AssertionError | ValueError)
            if program.has_tag("jit") and (meant or program.chooser.chance(_ACCIDENT_ODDS)):
                # State may have changed halfway, so no call follows.
                return [*kept, call]
            torch.set_rng_state(before)
        else:
            kept.append(call)
            torch.set_rng_state(after)
    require(kept)
    return kept


def _make_shared(program: Program) -> None:
    """Every call gets its arguments afresh, and so also the tensors that they are views of."""
    torch.default_generator.manual_seed(_INPUT_SEED)
    sandbox.execute("\n".join(program.shared), program.globals)
