"""Passes that make a submodule the model, called with the arguments that it was seen to get."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from torchtrip.harness.reducer import layout, naming, trees
from torchtrip.harness.reducer.passes.calls import recorded_call
from torchtrip.harness.reducer.program import Program

# What the recorder says of one module.
Entry = dict[str, Any]


def _entries(program: Program) -> list[Entry]:
    return list(program.submodules.get("submodules", []))


def _constructors(program: Program) -> list[ast.Call]:
    calls = (node for node in program.setup if isinstance(node, ast.Call))
    return [
        call for call in calls if trees.last_name(call)[:1].isupper() and trees.last_name(call) != "Parameter"
    ]


def hides_modules(program: Program) -> bool:
    """Whether the model has modules that the file does not write out, as a library's or a loop's are."""
    if program.forward is None:
        return True
    if not any(isinstance(node, ast.Call) for node in trees.walk(*_attribute_values(program))):
        return False
    return int(program.submodules.get("modules", 0)) > len(_constructors(program)) + 1


def _attribute_values(program: Program) -> list[ast.expr]:
    owners = layout.classes(program.tree).values()
    return [line.value for owner in owners for line in layout.attribute_assignments(owner).values()]


def descend(program: Program) -> Iterator[ast.Module]:
    """Every candidate has fewer modules, or trades `get_model` for a class, so descent ends."""
    entries = _entries(program)
    limit = program.submodules.get("modules", 0)
    if program.forward is None and entries and not entries[0]["path"] and entries[0]["in_case"]:
        yield from _as_model(program, entries[0], pinned=False)
    elif (
        program.forward is None
        and entries
        and limit == 1
        and entries[0]["constructor"]
        and layout.classes(program.tree)
    ):
        # The model is one layer that was taken out of the file's own classes, which can then go.
        yield next(_as_model(program, entries[0], pinned=False))
    # The class that wraps a library's module is one more module.
    wrapper = program.forward is not None
    smaller = [e for e in entries if e["modules"] < limit - (wrapper and not e["in_case"])]
    smaller.sort(key=lambda entry: entry["path"].count("."))
    for pinned in (False, True):
        for entry in _distinct(smaller, pinned):
            yield from _as_model(program, entry, pinned)
    for entry in entries:
        if entry["class"] == "Sequential":
            yield from _stretches(program, entry, entries)


def descend_to_own_class(program: Program) -> Iterator[ast.Module]:
    classes = layout.classes(program.tree)
    if any(trees.callee(call) in classes for call in _constructors(program)):
        for entry in _distinct([e for e in _entries(program) if e["path"] and e["in_case"]], program.exact):
            yield from _as_model(program, entry, pinned=program.exact and bool(entry["weights"]))


def _distinct(entries: Sequence[Entry], pinned: bool) -> Iterator[Entry]:
    """Twenty equal blocks need one trial, unless their weights are what differs."""
    seen = set()
    for entry in entries:
        # Layer numbers aside, as in `layer_idx=3`.
        look = re.sub(r"(idx|index)=\d+", "", entry["constructor"] or ""), entry["signature"]
        if entry["constructor"] and (look not in seen or (pinned and entry["weights"])):
            seen.add(look)
            yield entry


def _stretches(program: Program, container: Entry, entries: Sequence[Entry]) -> Iterator[ast.Module]:
    """Runs of layers from a Sequential, for a failure that needs neighbours."""
    depth = container["path"].count(".") + bool(container["path"])
    prefix = f"{container['path']}." if container["path"] else ""
    layers = [
        e for e in entries if e["path"] and e["path"].startswith(prefix) and e["path"].count(".") == depth
    ]
    if not all(layer["constructor"] for layer in layers):
        return
    length = len(layers) // 2 + 1
    for width in sorted({length, 3, 2}, reverse=True):
        for start in range(0, len(layers) - 1, max(1, width - 2)) if width < len(layers) else []:
            run = layers[start : start + width]
            constructor = f"torch.nn.Sequential({', '.join(layer['constructor'] for layer in run)})"
            yield from _as_model(
                program, {**run[0], "in_case": False, "constructor": constructor}, pinned=False
            )


def _as_model(program: Program, entry: Entry, pinned: bool) -> Iterator[ast.Module]:
    if pinned and not entry["weights"]:
        return
    tree = layout.with_imports(program.tree, ["import torch", *program.submodules["imports"]])
    calls = list(map(recorded_call, entry["calls"]))
    gone = {"get_model", "get_init_inputs", *(["Model"] if entry["class"] != "Model" else [])}
    body = [s for s in tree.body if getattr(s, "name", "") not in gone and not layout.sets_dynamic_dims(s)]
    tree = trees.changed(tree, body=body)
    child = layout.classes(tree).get(entry["class"]) if entry["in_case"] else None
    if child and layout.function(child, "forward") and entry["arguments"] is not None and not pinned:
        tree = naming.with_variables(tree, {entry["class"]: "Model"})
        arguments = ", ".join(entry["arguments"])
        yield _completed(
            tree, f"def get_init_inputs():\n    return [{arguments}]" if arguments else "", calls
        )
        return
    load = f"model.load_state_dict({entry['weights']})" if pinned else "pass"
    if entry["modules"] == 1 or entry["constructor"].startswith("torch.nn.Sequential"):
        yield _completed(
            tree,
            _wrapper(entry["constructor"], load, calls[0]),
            [layout.Call(tuple(c.values)) for c in calls],
        )
        if program.forward:
            return
    returned = (
        f"model = {entry['constructor']}\n    {load}\n    return model"
        if pinned
        else f"return {entry['constructor']}"
    )
    yield _completed(tree, f"def get_model():\n    {returned}", calls)


def _wrapper(constructor: str, load: str, call: layout.Call) -> str:
    taken = {key for key, _ in call.kwargs}
    names = [trees.fresh("x", taken) for _ in call.args]
    parameters = ", ".join([*names, *(key for key, _ in call.kwargs)])
    arguments = ", ".join([*names, *(f"{key}={key}" for key, _ in call.kwargs)])
    return f"""
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {constructor}
        {load.replace("model.", "self.layer.", 1)}

    def forward(self, {parameters}):
        return self.layer({arguments})
"""


def _completed(tree: ast.Module, definition: str, calls: Sequence[layout.Call]) -> ast.Module:
    tree = trees.changed(tree, body=[*tree.body, *trees.parse(definition).body])
    return layout.with_calls(tree, calls, keep_setup=False)
