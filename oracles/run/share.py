"""Reports how much of a model a backend took. One that took nothing has not passed."""

from __future__ import annotations

import dataclasses

from torchtrip.oracles.run import errors
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.result import OFFERED, TAKEN, Result
from torchtrip.oracles.types.verdicts import Verdict


def with_share(result: Result, capture: Capture) -> Result:
    if result.verdict is not Verdict.PASS:
        return result
    for position, stage in enumerate(capture.stages):
        if stage.share:
            capture.position = position
            taken, offered = stage.share(capture.artifacts[position + 1], capture)
            capture.counts.update({TAKEN: taken, OFFERED: offered})
            if not taken:
                return errors.unsupported(result.path, stage.idle)
            detail = f"{result.detail}; {stage.name} took {taken} of {offered} operators"
            result = dataclasses.replace(result, detail=detail)
    return result
