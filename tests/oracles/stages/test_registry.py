"""A stage's requirements decide whether it is available."""

import pytest

from torchtrip import Stage
from torchtrip.oracles.stages import registry


@pytest.mark.parametrize(
    ("bounds", "is_met"),
    [
        ("", True),
        (">=2.3", True),
        (">=2.3, <99", True),
        ("=={torch}", True),
        (">=2.100", False),
        (">=2, <2.1", False),
        ("==99", False),
    ],
)
def test_a_package_of_another_version_makes_its_stage_unavailable(bounds, is_met):
    reason = registry.prepare(Stage("mine", "module", "module", packages=[f"torch{bounds}"]))
    assert reason is None if is_met else reason.startswith(f"mine needs torch{bounds}, and 2.")
