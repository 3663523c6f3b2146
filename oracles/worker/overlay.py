"""Has a new interpreter read other text for some of its files, to try a change without one of its parts."""

from __future__ import annotations

import json
import linecache
import os
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path

# Names a JSON file that has the text for each path.
VARIABLE = "TORCHTRIP_OVERLAY"


def install() -> None:
    if not (file := os.environ.get(VARIABLE)):
        return
    texts: dict[str, str] = json.loads(Path(file).read_bytes())
    get_code = SourceFileLoader.get_code

    def overlaid(loader: SourceFileLoader, name: str) -> types.CodeType | None:
        if loader.path not in texts:
            return get_code(loader, name)
        return compile(texts[loader.path], loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = overlaid  # type: ignore[method-assign,assignment]
    # Triton and TorchScript read a function's source. An entry with no time is never read again.
    for path, text in texts.items():
        linecache.cache[path] = len(text), None, [f"{line}\n" for line in text.split("\n")], path
