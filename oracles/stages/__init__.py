"""The backends, a folder to each. docs/extending.md shows how to add one."""
