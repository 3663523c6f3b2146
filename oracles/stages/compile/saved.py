"""A package from AOTInductor."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch.utils._pytree as pytree

from torchtrip.oracles.compat import export as compat_export
from torchtrip.oracles.stages import saved_file
from torchtrip.oracles.stages.compile import inductor
from torchtrip.oracles.stages.export import guards
from torchtrip.oracles.stages.export.saved import by_spec
from torchtrip.oracles.stages.saved_file import Slot
from torchtrip.oracles.types import error_text
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.stage import Stage

_REJECTED = rf"input_handles\[\d+\]: |{guards.REJECTION}"


def stage(file: str) -> Stage:
    name = saved_file.model_name(file, r"data/aotinductor/([^/]+)/")

    def load(capture: Capture) -> Any:
        # The loader uses this module without importing it.
        importlib.import_module("torch._inductor.codecache")
        return importlib.import_module("torch._inductor.package").load_package(file, name)

    def runner(model: Any, capture: Capture) -> Callable[..., Any]:
        spec = pytree.treespec_loads(model.loader.get_call_spec()[0])
        args, keywords = compat_export.children(spec)
        slots = [*(Slot() for _ in compat_export.children(args)), *map(Slot, keywords.context)]
        return by_spec(capture, slots, spec, _explaining_errors()(model), _REJECTED)

    return saved_file.stage(
        file,
        "aoti",
        load,
        runner=runner,
        probe=inductor.why_no_aoti,
        # Without this, the compiled code reads an input of another size as if it had the right one.
        settings=lambda: mock.patch.dict(os.environ, AOTI_RUNTIME_CHECK_INPUTS="1"),
    )


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    """Some versions of AOTInductor raise only that a call failed, and write the reason to standard error."""
    with error_text.standard_error() as written:
        try:
            yield
        except RuntimeError as error:
            raise RuntimeError(f"{written()}{error}") from None
