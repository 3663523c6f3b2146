"""A path whose last stage saves in one interpreter and loads in another."""

from __future__ import annotations

import base64
import pickle
import re
from typing import Any

import torch

from torchtrip.oracles.compare.differences import node_differences
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.observe import Nodes
from torchtrip.oracles.run.conversion import Announce, Conversion
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages import registry
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Code, Stage
from torchtrip.oracles.types.verdicts import Rank, Verdict

_OTHER_SCHEMA = re.compile(r"Serialized (schema )?version .* does not match our current")


def why_no_loader(path: str) -> str | None:
    """The loading side needs only the last stage."""
    return registry.prepare(registry.resolve(path)[-1])


def save(reference: Reference, path: str) -> str:
    """What the last stage of a path that passes here saves, and what eager gave here."""
    stages = registry.resolve(path)
    conversion = Conversion(reference, path, stages)
    with conversion.settings():
        capture = conversion.start()
        conversion.convert(capture)
    names = {name: capture.names[name] for name in stages[-1].running.saves if name in capture.names}
    return base64.b64encode(pickle.dumps((names, capture.flat, eager_tensors(reference)))).decode()


def judge(reference: Reference, path: str, saved: str, announce: Announce) -> Result:
    names, flat, there = pickle.loads(base64.b64decode(saved))
    here = eager_tensors(reference)
    if here.keys() != there.keys() or any(node_differences("output", there, here)):
        reason = "eager itself gives other results under the torch that saved the file"
        return Result(path, Verdict.INCONCLUSIVE, reason, rule="eager-differs")

    def receive(capture: Capture) -> str:
        capture.names.update(names)
        capture.flat = flat
        return ""

    *earlier, last = registry.resolve(path)
    stages = [
        *(_done_there(stage, load_code="", watch=None) for stage in earlier),
        _done_there(last, receive),
    ]
    result = run_path(reference, path, stages, announce)
    message = result.mismatch.message if result.mismatch else ""
    if result.rank is Rank.UNLOADABLE and _OTHER_SCHEMA.search(message):
        reason = "this torch loads no export of that major schema version. Export the model again with it."
        return Result(path, Verdict.UNAVAILABLE, f"{reason} ({message})")
    return result


def _done_there(stage: Stage, code: Code = "", **changes: Any) -> Stage:
    return stage.changed(code=code, apply=None, audit=None, fingerprint=None, **changes)


def eager_tensors(reference: Reference) -> Nodes:
    return {
        (run.call, *key): node
        for run in reference.first_runs
        for key, node in run.output.items()
        if isinstance(node, torch.Tensor)
    }
