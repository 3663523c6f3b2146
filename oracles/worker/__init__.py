"""The inside of a worker process. It needs only the standard library and torch."""
