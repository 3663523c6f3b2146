"""Loading a case, and observing a run."""
