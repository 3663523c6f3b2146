"""A program while it is being written."""
