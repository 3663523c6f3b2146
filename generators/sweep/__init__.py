"""Every operator on every backend: a walk over samples and dtypes, and the cases that it gives."""
