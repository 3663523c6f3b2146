"""Takes a plain function as a model. Reproducers hold a copy of `as_module`, so it imports what it needs."""

from __future__ import annotations

import torch


def as_module(function):  # type: ignore[no-untyped-def]
    """A module with the function's own parameters, which TorchScript and export read."""
    import inspect
    import linecache
    import typing

    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = inspect.signature(lambda *args, **kwargs: None)
    forms = {"VAR_POSITIONAL": "*{0}", "VAR_KEYWORD": "**{0}", "KEYWORD_ONLY": "{0}={0}"}
    passed = ", ".join(forms.get(p.kind.name, "{0}").format(p.name) for p in signature.parameters.values())
    source = f"def forward(self, {str(signature)[1:]}:\n    return _function({passed})\n"
    file = f"<forward{signature}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    names = {**vars(typing), **getattr(function, "__globals__", {}), "torch": torch, "_function": function}
    exec(compile(source, file, "exec", dont_inherit=True), names)
    return type("Model", (torch.nn.Module,), {"forward": names["forward"], "is_function": True})()
