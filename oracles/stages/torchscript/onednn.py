"""`onednn`: the oneDNN Graph fuser."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import fusers
from torchtrip.oracles.types.stage import Aspect


@contextlib.contextmanager
def _restoring_setting() -> Iterator[None]:
    before = torch.jit.onednn_fusion_enabled()
    try:
        yield
    finally:
        torch.jit.enable_onednn_fusion(before)


STAGE = fusers.stage(
    "onednn",
    "prim::oneDNNFusionGroup",
    code="torch.jit.enable_onednn_fusion(True)",
    probe=jit.why_no_onednn_fusion,
    settings=_restoring_setting,
    loses={Aspect.GRADIENT},
    tags=("freeze", "fuser"),
    groups={"torchscript": "trace+freeze+onednn"},
)
