"""Plants the faults that PLANTED_FAULT lists in the torch of each worker, with this folder on PYTHONPATH."""

import importlib
import os
import sys

# Workers start with -c. The controlling process must stay free of torch.
if os.environ.get("PLANTED_FAULT") and sys.orig_argv[1:2] == ["-c"] and "torchtrip" in sys.orig_argv[2]:
    for name in os.environ["PLANTED_FAULT"].split(","):
        # A fault of another module than planted.py is named as module:fault.
        module, _, fault = name.rpartition(":")
        importlib.import_module(module or "planted").plant(fault)
