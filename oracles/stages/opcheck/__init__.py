"""torch's own checks of a custom operator's registrations."""

from torchtrip.oracles.types.backend import Backend, Component, Form

BACKEND = Backend(
    modules=("opcheck",), components={("opcheck",): Component("opcheck", None, Form())}, order=9
)
