"""No test draws a seed of its own, also where it runs an example from the manual that gives none."""

import os
import secrets

import pytest
from hypothesis import HealthCheck, settings

# onnxruntime and OpenVINO report to their makers unless these are set before they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# OpenMP's idle threads spin, which slows tests that share cores many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A busy machine must not fail a test either.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _same_seed_every_time(monkeypatch):
    monkeypatch.setattr(secrets, "randbelow", lambda bound: 1)


@pytest.fixture(scope="session", autouse=True)
def xla_before_any_backward(request):
    """Autograd takes no device that starts after its first backward, whichever test ran that."""
    if any("oracles" in item.nodeid and "xla" in item.name for item in request.session.items):
        from torchtrip.oracles.stages.registry import why_unavailable

        why_unavailable("xla")
