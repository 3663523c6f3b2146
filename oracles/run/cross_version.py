"""A path whose last stage saves in one interpreter and loads in another."""

from __future__ import annotations

import base64
import dataclasses
import io
import re
from collections.abc import Callable
from typing import Any

import torch

from torchtrip.oracles.compare import differences
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import jit
from torchtrip.oracles.run.path_run import PathRun
from torchtrip.oracles.stages import all_stages
from torchtrip.oracles.stages.export import export
from torchtrip.oracles.stages.torchscript import lite, script
from torchtrip.oracles.types import paths
from torchtrip.oracles.types.stage import Capture, Stage
from torchtrip.oracles.types.verdicts import Rank, Result, Verdict

Json = dict[str, Any]

_OTHER_SCHEMA = re.compile(r"Serialized (schema )?version .* does not match our current")

# For reproducers, by the stage's name and what it takes: how `model` gets to the file `file`, and back.
CODE = {
    ("save", "torchscript"): ("torch.jit.save(model, file)", "model = torch.jit.load(file)"),
    ("save", "exported"): ("torch.export.save(model, file)", "model = torch.export.load(file)"),
    ("lite", "torchscript"): (
        "model._save_for_lite_interpreter(file)",
        "from torch.jit.mobile import _load_for_lite_interpreter\nmodel = _load_for_lite_interpreter(file)",
    ),
}


def why_no_loader(path: str) -> str | None:
    last = paths.resolve(path, all_stages())[-1]
    return jit.why_no_torchscript() if (last.name, last.takes) == ("save", "torchscript") else None


def save(reference: Reference, path: str) -> Json:
    """The saved file of a path that passes here, and what eager gave here."""
    *earlier, last = paths.resolve(path, all_stages())
    path_run = PathRun(reference, path, earlier, lambda step: None)
    capture = path_run.start(0)
    path_run.convert(capture)
    artifact, parameters = capture.artifacts[-1], {}
    if last.name == "lite":
        file = last.apply(artifact, capture)
        data, parameters = file.data, file.parameters
    else:
        data = _to_bytes(torch.jit.save if last.takes == "torchscript" else torch.export.save, artifact)
    extras = _to_bytes(torch.save, {"parameters": parameters, "eager": _eager_tensors(reference)})
    return {"file": _encode(data), "extras": _encode(extras), "flat": capture.flat}


def judge(reference: Reference, path: str, saved: Json, announce: Callable[[str], None]) -> Result:
    extras = torch.load(io.BytesIO(base64.b64decode(saved["extras"])), weights_only=True)
    here = _eager_tensors(reference)
    if here.keys() != extras["eager"].keys() or any(differences.node_differences("", extras["eager"], here)):
        reason = "eager itself gives other results under the torch that saved the file"
        return Result(path, Verdict.INCONCLUSIVE, reason, rule="eager-differs")
    *earlier, last = paths.resolve(path, all_stages())

    def load(artifact: Any, capture: Capture) -> Any:
        data = base64.b64decode(saved["file"])
        capture.flat = saved["flat"]
        if last.name == "lite":
            return lite.LiteFile(data, extras["parameters"])
        return (script if last.takes == "torchscript" else export).load(data)

    done_there = [_doing(stage, lambda artifact, capture: artifact) for stage in earlier]
    result = PathRun(reference, path, [*done_there, _doing(last, load)], announce).run()
    if result.rank is Rank.UNLOADABLE and _OTHER_SCHEMA.search(result.message):
        reason = "this torch loads no export of that major schema version. Export the model again with it."
        return Result(path, Verdict.UNAVAILABLE, f"{reason} ({result.message})")
    return result


def _doing(stage: Stage, apply: Callable[[Any, Capture], Any]) -> Stage:
    return dataclasses.replace(stage, apply=apply, audit=None, fingerprint=None)


def _eager_tensors(reference: Reference) -> dict[str, Any]:
    return {
        f"call {run.call} {key}": node
        for run in reference.first_runs
        for key, node in run.output.items()
        if isinstance(node, torch.Tensor)
    }


def _to_bytes(write: Callable[[Any, Any], Any], value: Any) -> bytes:
    buffer = io.BytesIO()
    write(value, buffer)
    return buffer.getvalue()


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
