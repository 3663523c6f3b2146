"""For cli/minimize.py, until it takes Settings."""

from torchtrip.oracles.types.settings import Settings

Bar = Settings
