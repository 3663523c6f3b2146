"""The language features. Importing this package registers them, in an order that seeds depend on."""

from torchtrip.generators.features import basics, outputs, traits

__all__ = ["basics", "outputs", "traits"]
