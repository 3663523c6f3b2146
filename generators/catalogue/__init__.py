"""The operators and layers that programs can call."""
