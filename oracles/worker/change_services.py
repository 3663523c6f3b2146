"""What the controller can ask a worker about its sources, and when it compares two builds."""

from __future__ import annotations

import base64
import dataclasses
import pickle
from pathlib import Path

import torch

from torchtrip.oracles.compare import summary
from torchtrip.oracles.compare.differences import are_identical, node_differences
from torchtrip.oracles.diagnose import changes, lines
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.observe import Nodes
from torchtrip.oracles.run.cross_version import eager_tensors
from torchtrip.oracles.run.judge import Judge
from torchtrip.oracles.types.change import EAGER, Changed
from torchtrip.oracles.types.mismatch import Mismatch
from torchtrip.oracles.types.request import Request
from torchtrip.oracles.worker.services import judging

# Between two releases nearly everything has changed, and there is nothing to aim at.
_MOST_FILES = 200


def locate(request: Request, modules: list[str]) -> dict[str, list[str]]:
    return changes.locate(name.partition(".")[0] for name in modules)


def has_operator(request: Request, name: str) -> bool:
    namespace, _, operator = name.partition(".")
    return hasattr(getattr(torch.ops, namespace), operator)


def changed(request: Request, new: dict[str, list[str]], old: dict[str, list[str]]) -> list[Changed] | None:
    """None if there are too many to aim at."""
    files, earlier = changes.files_of(new), changes.files_of(old)
    # A package that only one build has is no change of its code.
    shared = {name: file for name, file in files.items() if _top(name) in old}
    if len(names := changes.differing(shared, earlier)) > _MOST_FILES:
        return None
    found = [each for name in names for each in changes.between(name, files[name], earlier.get(name))]
    return _with_callers(found, files)


def differ_beyond_python(request: Request, new: dict[str, list[str]], old: dict[str, list[str]]) -> bool:
    """In a header, a template or a binary."""
    files, earlier = changes.files_of(new, "*"), changes.files_of(old, "*")
    others = {name: file for name, file in files.items() if not name.endswith((".py", ".pyc"))}
    return bool(changes.differing(others, earlier))


def named(
    request: Request, new: dict[str, list[str]], file: str, function: str, spans: list[tuple[int, int]]
) -> list[Changed]:
    """`file` may be any end of a name that fits one file, or any path that ends in a whole name."""
    files = changes.files_of(new)
    fitting = [name for name in files if f"/{name}".endswith(f"/{file}") or f"/{file}".endswith(f"/{name}")]
    if len(fitting) > 1 and file not in fitting:
        raise LookupError(f"{file} could be {' or '.join(fitting[:4])}")
    if not fitting:
        return []
    name = file if file in fitting else fitting[0]
    found = (
        changes.in_lines(name, files[name], spans) if spans else changes.named(name, files[name], function)
    )
    return _with_callers(found, files)


def _with_callers(found: list[Changed], files: dict[str, Path]) -> list[Changed]:
    folders = tuple({"/".join(each.file.split("/")[:-1][:2]) for each in found})
    return changes.with_callers(found, files, [name for name in files if name.startswith(folders)])


def _top(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")


def places(request: Request, bits: dict[str, int]) -> list[str]:
    return [lines.place(request.path, function, bit) for function, bit in bits.items()]


def eager(request: Request) -> str:
    """The example's inputs, the weights, and eager's outputs."""
    with judging(request) as judge:
        return base64.b64encode(pickle.dumps((_given(judge), eager_tensors(judge.reference)))).decode()


def eager_mismatch(request: Request, old: str) -> Mismatch | None:
    """How eager's outputs differ from what `eager` gave on the baseline, if it had the same to work on."""
    given, outputs = pickle.loads(base64.b64decode(old))
    with judging(request) as judge:
        if not are_identical(given, _given(judge)):
            return None
        for difference in node_differences("output", outputs, eager_tensors(judge.reference)):
            call, *key = difference.key
            return summary.mismatch(dataclasses.replace(difference, key=tuple(key)), EAGER, int(call))
    return None


def _given(judge: Judge) -> Nodes:
    case = judge.reference.case
    inputs = [(call.args, call.kwargs) for call in case.given_calls()]
    tensors = trees.tensors((inputs, dict(case.model().state_dict())))
    return {(at,): tensor.detach() for at, tensor in enumerate(tensors)}
