"""The language features. Importing this package registers them, in an order that seeds depend on."""

from torchtrip.generators.features import (
    basics,
    containers,
    control,
    forks,
    modules,
    motifs,
    mutation,
    outputs,
    traits,
)

__all__ = ["basics", "containers", "control", "forks", "modules", "motifs", "mutation", "outputs", "traits"]
