"""Files that were saved elsewhere. Each becomes a stage that loads the file in place of converting."""

from __future__ import annotations

import os
import zipfile

from torchtrip.oracles.run.artifacts import native, onnx
from torchtrip.oracles.run.artifacts.fitting import Misfit
from torchtrip.oracles.types.stage import Stage

__all__ = ["Misfit", "stage_for"]


def stage_for(file: str) -> Stage:
    """The name tells most formats, and the archive's members tell the rest. Raises Misfit."""
    if not os.path.isfile(file):
        raise Misfit(f"there is no file {file}")
    file, suffix = os.path.abspath(file), os.path.splitext(file)[1].lower()
    if suffix in (".onnx", ".ort"):
        return onnx.stage(file)
    if suffix == ".pte":
        return native.executorch(file)
    if suffix == ".ptl":
        return native.lite(file)
    if suffix not in (".pt", ".pth", ".pt2"):
        raise Misfit(f"{file} is of no known format: its name must end in .onnx, .pt2, .pte, .pt or .ptl")
    members = _members(file)
    if any("data/aotinductor/" in name for name in members):
        return native.aoti(file)
    if suffix == ".pt2" or any(
        name.endswith(("archive_format", "exported_program.json")) for name in members
    ):
        return native.exported(file)
    if members and not any(name.endswith("constants.pkl") for name in members):
        raise Misfit(
            f"{file} is from torch.save, and holds no converted model. "
            "Load such weights in the case file, and give a file from torch.jit.save here."
        )
    return native.torchscript(file)


def _members(file: str) -> list[str]:
    """None for a damaged file, which its loader then reports."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return []
