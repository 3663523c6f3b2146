"""The backends, a folder to each. docs/architecture.md shows how to add one."""
