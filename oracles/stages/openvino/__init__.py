"""OpenVINO on the CPU."""

from torchtrip.oracles.types.backend import REWRITTEN, Backend, Component, Form, Profile

# Importing openvino reports to its makers, unless a file in the user's home says no. Its newer releases obey
# the variable. The older ones do without their telemetry where that package does not import.
SETUP = """import os
import sys
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules.setdefault("openvino_telemetry", None)"""

BACKEND = Backend(
    modules=("openvino",),
    components={("openvino",): Component("OpenVINO", "openvinotoolkit/openvino", Form("Issue description"))},
    profiles={"openvino": Profile(favour=REWRITTEN, rare=("empty", "small-integers"))},
    setup_of_packages={"openvino": SETUP},
    order=8,
)
