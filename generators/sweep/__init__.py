"""One ATen operator at a time, with its arguments off their defaults. mined/sweep.py chooses which."""
