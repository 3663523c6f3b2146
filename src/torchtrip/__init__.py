"""torchtrip."""
