"""torch_xla."""
