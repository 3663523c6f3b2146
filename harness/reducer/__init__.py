"""Shrinks a failing case, and names what its failure needs. Runs nothing itself; never imports torch."""

from torchtrip.harness.reducer.causes import cause, needs_its_values, repeats, unnamed_calls, without_each
from torchtrip.harness.reducer.driver import DEEPEST, Reduction, reduce, require_shallow
from torchtrip.harness.reducer.features import used as needs
from torchtrip.harness.reducer.guesses import Intermediates, smallest_with
from torchtrip.harness.reducer.measure import Size, size
from torchtrip.harness.reducer.program import Recorder
from torchtrip.harness.reducer.search import Predicate

__all__ = [
    "DEEPEST",
    "Intermediates",
    "Predicate",
    "Recorder",
    "Reduction",
    "Size",
    "cause",
    "needs",
    "needs_its_values",
    "reduce",
    "repeats",
    "require_shallow",
    "size",
    "smallest_with",
    "unnamed_calls",
    "without_each",
]
