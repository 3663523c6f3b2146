"""How much of each backend's own tables a campaign has reached."""

from __future__ import annotations

from collections.abc import Collection, Mapping

CORE_ATEN = "Core ATen operators"
DECOMPOSITIONS = "decompositions"
LOWERINGS = "Inductor lowerings"
PATTERNS = "Inductor patterns"
TRANSLATIONS = "ONNX translations"
REWRITES = "ONNX rewrite rules"
HANDLERS = "Dynamo handlers"

# Between a kind and a name, where the two are one key.
SEPARATOR = ": "

# The names of each kind.
Names = Mapping[str, Collection[str]]
