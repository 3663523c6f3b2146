"""What a mismatch in a 41 MB output costs to judge, beside a pass of the same model."""

from __future__ import annotations

import resource
import subprocess
import sys
import time
from pathlib import Path

CASE = Path(__file__).parents[1] / "tests" / "cases" / "gate" / "large_and_wrong.py"
# With its channels last, the batch norm is folded along the right axis, and only rounding differs.
_RIGHT_AXIS = "self.fc(x)", "self.fc(x.flatten(0, 1))"
RUNS = {
    "exact pass": ("script", ("", "")),
    "rounded pass": ("script+freeze", _RIGHT_AXIS),
    "mismatch": ("script+freeze", ("", "")),
}


def measure(name: str) -> None:
    import torch

    from torchtrip.oracles.run.judge import judge_source

    torch.set_num_threads(1)
    path, change = RUNS[name]
    start = time.process_time()
    result = judge_source(CASE.read_text().replace(*change), path)
    seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{name}: {result.verdict} on {path}, {seconds:.1f} CPU s, peak {gigabytes:.2f} GB")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        # The peak is a process's own, so each has a fresh one.
        for name in RUNS:
            subprocess.run([sys.executable, __file__, name], check=True)
