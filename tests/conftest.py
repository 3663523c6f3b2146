"""No test draws a seed of its own, also where it runs an example from the manual that gives none."""

import secrets

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _same_seed_every_time(monkeypatch):
    monkeypatch.setattr(secrets, "randbelow", lambda bound: 1)
