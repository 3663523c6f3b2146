"""`check` on pretrained models: correct ones, ready files and planted faults, and its cost."""

from __future__ import annotations

import argparse
import functools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from detection import FAULTS, TORCHTRIP
from huggingface_hub import hf_hub_download
from metering import Usage, measure

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.run.conversion import Conversion, code_of
from torchtrip.oracles.stages import registry, source
from torchtrip.oracles.types.settings import GateOptions

MODELS = Path(__file__).with_name("gate_models")
PATHS = ("export", "export+onnx")
_READY = (
    ("model.onnx", ()),
    ("model_quantized.onnx", ()),
    ("model_quantized.onnx", ("--metric", "cosine>=0.7")),
    ("model_quantized.onnx", ("--metric", "cosine>=0.999")),
)
_BARE = """
import torch
calls = torch.load("calls.pt")
eager = model = (get_model if "get_model" in globals() else Model)().eval()
args, kwargs = get_calls()[0]
{conversion}
for args, kwargs in calls:
    eager(*args, **kwargs)
    try:
        model(*args, **kwargs)
    except Exception as error:
        print("refused", error)
"""


def check(text: str, folder: Path, *flags: object) -> tuple[dict[str, Any], Usage]:
    folder.mkdir(parents=True)
    (folder / "model.py").write_text(text)
    command = [*TORCHTRIP, "check", "model.py", "--json", "out.json", *flags]
    usage = measure(command, folder, weighs_every=0, variables={"PYTHONPATH": str(FAULTS)})
    if usage.exit_status not in (0, 1):
        raise SystemExit((folder / "log").read_text())
    return json.loads((folder / "out.json").read_text())["results"][0], usage


def text_of(model: str) -> str:
    return (MODELS / f"{model}.py").read_text()


@functools.cache
def bare(model: str, path: str, scratch: Path) -> Usage:
    """A script that converts once, and makes each of check's calls once on both sides."""
    (folder := scratch / f"bare-{model}-{path}").mkdir()
    with load_case(text_of(model)) as case:
        reference = Gate(case, GateOptions()).reference
        torch.save([(call.args, call.kwargs) for call in reference.case.calls()], folder / "calls.pt")
        stages = registry.resolve(path)
        capture = Conversion(reference, path, stages).start()
        conversion = source.lines(*(stage.setup.code_for(None) for stage in stages), *code_of(capture))
    (folder / "bare.py").write_text(text_of(model) + _BARE.format(conversion=conversion))
    usage = measure([sys.executable, "bare.py"], folder, weighs_every=0)
    if usage.exit_status:
        raise SystemExit((folder / "log").read_text())
    return usage


def cost(ours: Usage, theirs: Usage) -> str:
    time, memory = ours.cpu / theirs.cpu, ours.gigabytes / theirs.gigabytes
    return f"{ours.cpu:.0f} CPU s ({time:.2f}x), {ours.gigabytes:.2f} GB ({memory:.2f}x)"


def models(scratch: Path, only: list[str]) -> None:
    for model in (file.stem for file in sorted(MODELS.glob("*.py")) if file.stem in (only or [file.stem])):
        for path in PATHS:
            # First, so that the downloads are not timed.
            theirs = bare(model, path, scratch)
            result, ours = check(text_of(model), scratch / f"{model}-{path}", "--paths", path)
            print(f"{model:20}{path:13}{result['verdict']}, {cost(ours, theirs)}: {result['detail']}")


def ready(scratch: Path, only: list[str]) -> None:
    for number, (name, flags) in enumerate(_READY):
        file = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}")
        given = "--artifact", file, "--ignore-output", "pooler_output", *flags
        result, _ = check(text_of("minilm"), scratch / f"ready-{number}", *given)
        print(f"{name} {' '.join(flags)}: {result['verdict']}: {result['detail']}")


def faults(scratch: Path, only: list[str]) -> None:
    sys.path.insert(0, str(FAULTS))
    from layer_faults import FAULTS as all_faults

    for name, fault in ((name, fault) for name, fault in all_faults.items() if name in (only or [name])):
        planting = (
            "\nimport layer_faults\nhealthy = globals().get('get_model') or Model\n"
            f"get_model = lambda: layer_faults.planted(healthy(), {name!r})\n"
        )
        result, ours = check(text_of(fault.model) + planting, scratch / name, "--paths", fault.path)
        named = (result["mismatch"] or {}).get("module")
        outcome = "MISSED" if result["kind"] != "value" else "right" if named == fault.layer else "WRONG"
        costs = cost(ours, bare(fault.model, fault.path, scratch)) if fault.path in PATHS else ""
        print(f"{name:16}{fault.path:27}{outcome:7}{named} {costs}")
        if outcome != "right":
            print("   ", result["detail"], *result["notes"])


def main() -> None:
    parts = {"models": models, "ready": ready, "faults": faults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=list(parts))
    parser.add_argument("--only", action="append", default=[], help="only this model or fault")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="torchtrip-bench-") as scratch:
        for name in arguments.part or parts:
            parts[name](Path(scratch), arguments.only)


if __name__ == "__main__":
    main()
