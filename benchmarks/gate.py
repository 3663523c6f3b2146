"""`check` on pretrained models: its cost, ready files, planted faults, the ranking and the guide."""

from __future__ import annotations

import argparse
import functools
import json
import random
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from detection import FAULTS, TORCHTRIP
from huggingface_hub import hf_hub_download
from metering import Usage, measure
from onnxruntime.quantization import QuantType, quantize_dynamic

from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.gate.call_source import plain_caches_source
from torchtrip.oracles.gate.gate import Gate
from torchtrip.oracles.gate.generation import Generation
from torchtrip.oracles.run.conversion import Conversion, code_of
from torchtrip.oracles.stages import registry, source
from torchtrip.oracles.types.settings import GateOptions

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples/huggingface"
SHIPPED = ("dinov2_small", "smollm2", "t5_small", "whisper_tiny")
PATHS = ("export", "onnx")
_RANDOM_TRIPLES = 8
_READY = (
    ("model.onnx", ()),
    ("model_quantized.onnx", ()),
    ("model_quantized.onnx", ("--metric", "cosine>=0.7")),
    ("model_quantized.onnx", ("--metric", "cosine>=0.999")),
)
_BARE = """
import torch
torch.set_grad_enabled(not globals().get("NO_GRAD"))
calls = torch.load("calls.pt")
eager = model = (get_model if "get_model" in globals() else Model)().eval()
args, kwargs = calls[0]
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
    return ((EXAMPLES if model in SHIPPED else ROOT / "benchmarks/gate_models") / f"{model}.py").read_text()


@functools.cache
def bare(model: str, scratch: Path) -> dict[str, Path]:
    """By path, a script that converts once, and makes each of check's calls and steps once on both sides."""
    (folder := scratch / f"bare-{model}").mkdir()
    with load_case(text_of(model)) as case:
        gate = Gate(case, GateOptions())
        reference = gate.reference
        calls, output = list(reference.case.given_calls()), reference.runs[0].output
        for step in range(case.settings.generate or 0):
            generation = Generation(gate.planner.dimensions, output)
            calls.append(generation.next_call(calls[-1 if step else 0], output, generation.choice(output)))
            output = reference.with_call(calls[-1]).runs[-1].output
        torch.save([(call.args, call.kwargs) for call in calls], folder / "calls.pt")
        for path in PATHS:
            stages = registry.resolve(path)
            capture = Conversion(reference, path, stages).start()
            conversion = source.lines(*(stage.setup.code_for(None) for stage in stages), *code_of(capture))
            text = text_of(model) + plain_caches_source(gate.case) + _BARE.format(conversion=conversion)
            (folder / f"bare_{path}.py").write_text(text)
    return {path: folder / f"bare_{path}.py" for path in PATHS}


@functools.cache
def usage_of(script: Path) -> Usage:
    usage = measure([sys.executable, script.name], script.parent, weighs_every=0)
    if usage.exit_status:
        raise SystemExit((script.parent / "log").read_text())
    return usage


def cost(ours: Usage, theirs: Usage) -> str:
    time, memory = ours.cpu / theirs.cpu, ours.gigabytes / theirs.gigabytes
    return f"{ours.cpu:.0f} CPU s ({time:.2f}x), {ours.gigabytes:.2f} GB ({memory:.2f}x)"


def models(scratch: Path, only: list[str]) -> None:
    for model in only or SHIPPED:
        for path in PATHS:
            # First, so that the downloads are not timed.
            theirs = usage_of(bare(model, scratch)[path])
            result, ours = check(text_of(model), scratch / f"{model}-{path}", "--paths", path)
            print(
                f"{model:20}{path:8}{result['verdict']}, {cost(ours, theirs)}: {result['detail']}", flush=True
            )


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
        print(f"{name:16}{fault.path:27}{outcome:7}{named}, {ours.cpu:.0f} CPU s, {ours.gigabytes:.2f} GB")
        print("   ", result["detail"], *result["notes"], flush=True)


def ranking(scratch: Path, only: list[str]) -> None:
    """Keeps the three layers of int8 DINOv2 that check ranks worst in float, and then three at random."""
    subprocess.run([sys.executable, EXAMPLES / "export.py"], cwd=scratch, check=True, capture_output=True)
    flags = "--artifact", scratch / "dinov2.int8.onnx", "--metric", "cosine>=0.999"
    result, _ = check(text_of("dinov2_small"), scratch / "ranking", *flags)
    layers = sorted(
        (layer for layer in result["layers"] if layer["share"]), key=lambda layer: -layer["share"]
    )
    with load_case(text_of("dinov2_small")) as case, torch.no_grad():
        torch.manual_seed(7)
        images = torch.cat([case.namespace["get_calls"]()[0][1]["pixel_values"] for _ in range(4)])
        model = case.model()
        wanted = model(images).last_hidden_state
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]

    def sqnr(kept: list[str]) -> float:
        """On other images than those that check saw."""
        exported = onnx.load(scratch / "dinov2.onnx")
        exported.graph.ClearField("value_info")
        nodes = [
            node.name
            for node in exported.graph.node
            for note in node.metadata_props
            if note.key == "pkg.torch.onnx.name_scopes" and any(repr(name) in note.value for name in kept)
        ]
        file = scratch / "mixed.onnx"
        quantize_dynamic(exported, file, ["MatMul"], weight_type=QuantType.QUInt8, nodes_to_exclude=nodes)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(file, options)
        given = [torch.from_numpy(session.run(None, {"pixel_values": x.numpy()})[0]) for x in images.split(2)]
        return float(20 * (wanted.norm() / (wanted - torch.cat(given)).norm()).log10())

    for layer in layers[:3]:
        print(f"{layer['module']}: share {layer['share']:.1%}, own error {layer['own_error']:.3f}")
    others = [sqnr(random.Random(seed).sample(linear, 3)) for seed in range(_RANDOM_TRIPLES)]
    print(
        f"all in int8 {sqnr([]):.2f} dB, with those in float {sqnr([x['module'] for x in layers[:3]]):.2f} dB"
    )
    print(f"three at random: median {statistics.median(others):.2f} dB, best {max(others):.2f} dB")


def guide(scratch: Path, only: list[str]) -> None:
    """The guide's commands that download, in a copy of the project and a new environment."""
    project, environment = scratch / "project", scratch / "environment"
    for name in ("src", "generators", "oracles", "harness", "examples"):
        shutil.copytree(
            ROOT / name, project / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "outer.pth").write_text(f"{Path(torch.__file__).parents[1]}\n")
    found = re.findall(
        r"(?m)^(?: +- run: )?((?:pip|python|torchtrip) .*)", (ROOT / "docs/gate.md").read_text()
    )
    for line in dict.fromkeys(line for line in found if "examples/gate" not in line):
        program, *arguments = shlex.split(line, comments=True)
        usage = measure([environment / "bin" / program, *arguments], project)
        if usage.exit_status != line.endswith("# exits 1"):
            raise SystemExit(f"{line}\n{(project / 'log').read_text()}")
        print(f"as it says: {line}", flush=True)


def main() -> None:
    parts = {"models": models, "ready": ready, "faults": faults, "ranking": ranking, "guide": guide}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=list(parts))
    parser.add_argument("--only", action="append", default=[], help="only this model or fault")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="torchtrip-bench-") as scratch:
        for name in arguments.part or parts:
            parts[name](Path(scratch), arguments.only)


if __name__ == "__main__":
    main()
