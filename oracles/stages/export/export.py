"""`export`: torch.export.export, which runs the model on fake tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from torchtrip.oracles.stages.export import exporting
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.mismatch import Phase


@contextlib.contextmanager
def _watch(capture: Capture, phase: Phase) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if phase is Phase.CONVERT:
            exporting.refuse_the_models_attributes(error, capture)
            exporting.refuse_the_models_data_dependence(error, capture, ran_the_model=True)
        raise


STAGE = exporting.stage("export", strict=False, watch=_watch, tags="static")
