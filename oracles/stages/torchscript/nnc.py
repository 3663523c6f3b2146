"""`nnc`: the NNC fuser. No wheel has LLVM, so it fuses on the CPU only when told to interpret its kernels."""

from __future__ import annotations

from torchtrip.oracles.compat import jit
from torchtrip.oracles.stages.torchscript import fusers

STAGE = fusers.stage(
    "nnc",
    "prim::TensorExprGroup",
    code="torch._C._jit_override_can_fuse_on_cpu(True)\ntorch._C._jit_set_te_must_use_llvm_cpu(False)",
    settings=jit.restoring_nnc_settings,
    tags="fuser",
    groups={"torchscript": "script+nnc"},
)
