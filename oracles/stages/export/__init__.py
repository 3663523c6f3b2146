"""torch.export, and the stages that keep an exported program one."""

from torchtrip.oracles.types.backend import (
    AOT_AUTOGRAD,
    DECOMPOSITIONS,
    DYNAMO,
    EXPORT,
    SHAPES,
    Backend,
    Component,
    Profile,
    SavedFormat,
    Sweep,
)

BACKEND = Backend(
    modules=("export", "save", "decompose", "rebuild", "convert"),
    components={
        ("export",): Component("torch.export"),
        ("export-strict",): Component("torch.export(strict=True)"),
        ("export+save",): Component("torch.export.save and load"),
        ("export+export",): Component("torch.export of an exported module"),
        ("unflatten",): Component("torch.export.unflatten"),
        ("decompose",): Component("run_decompositions"),
        ("convert",): Component("TS2EPConverter", is_maintained=False),
    },
    profiles={
        "decompose": Profile(favour=("scatter-patterns",), sweep=Sweep(seconds=0.3)),
        "convert": Profile(ends_sweep=True),
    },
    typical_paths=("export",),
    saved_formats={"saved:stage": SavedFormat((".pt2",), member=r"(archive_format|exported_program\.json)$")},
    covers={
        "export": (SHAPES, EXPORT),
        "export-strict": (SHAPES, DYNAMO, EXPORT),
        "decompose": (AOT_AUTOGRAD, DECOMPOSITIONS),
    },
    order=3,
)
