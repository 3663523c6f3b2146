"""What a backend's folder says of itself, as `BACKEND` in its `__init__.py`.

It is plain data, so that the controlling process can read it without torch.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

COLLECT_ENV = "Add the output of `python -m torch.utils.collect_env` under Versions."
# The generator's features for what optimizers of graphs look for.
REWRITTEN = (
    *("identities", "activation-patterns", "norm-patterns", "split-cat", "matmul-patterns", "conv-patterns"),
    *("masked-attention", "transformer-blocks"),
)


@dataclass(frozen=True)
class Form:
    """What a project's issue form asks for."""

    description: str = "Description"
    # The headings that it has of its own. Without one, that part goes under the heading before it.
    reproducer: str = "To reproduce"
    error: str = ""
    versions: str = "Versions"
    # For the person who files.
    advice: str = ""
    # Short questions with their answers, in which a package's name in braces stands for its version.
    answers: tuple[tuple[str, str], ...] = ()


PYTORCH_FORM = Form("🐛 Describe the bug", reproducer="", advice=COLLECT_ENV)


@dataclass(frozen=True)
class Component:
    """What users call the part that is at fault, and who takes its bug reports."""

    name: str
    # Its repository on GitHub. None for a plug-in's stage.
    project: str | None = "pytorch/pytorch"
    form: Form = PYTORCH_FORM
    is_maintained: bool = True
    # What later stages are compared with, where this one changes the results by design.
    reference: str = ""


@dataclass(frozen=True)
class Package:
    """Python sources whose coverage guides a campaign."""

    name: str
    # Folders and files, from the top package on.
    sources: tuple[str, ...]


DYNAMO = Package("Dynamo", ("torch/_dynamo",))
SHAPES = Package(
    "symbolic shapes",
    ("torch/fx/experimental/symbolic_shapes.py", "torch/fx/experimental/sym_node.py", "torch/utils/_sympy"),
)
AOT_AUTOGRAD = Package(
    "AOTAutograd", ("torch/_functorch", "torch/_higher_order_ops", "torch/_subclasses/functional_tensor.py")
)
DECOMPOSITIONS = Package("decompositions", ("torch/_decomp", "torch/_refs", "torch/_prims"))
EXPORT = Package("export", ("torch/export", "torch/_export"))


@dataclass(frozen=True)
class OperatorList:
    """Where an installed package names its ATen operators. Reading files is quicker than importing it."""

    package: str
    files: str
    # Its first group is an operator's name.
    pattern: str
    # Where there are no such files, it is taken to have all of Core ATen but these.
    lacking: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sweep:
    """For a backend with kernels, translations or decompositions of its own, which gets OpInfo's samples."""

    # About what a program costs. Cases that several backends share carry on the sweep of the slowest.
    seconds: float
    # Whether it compiles backward graphs too. If not, it is taken to start from an export.
    gradients: bool = False
    # All that it has, if that is not every operator.
    operators: OperatorList | None = None
    # Those that a delegate takes. Each case gets some of them.
    delegated: OperatorList | None = None
    # Beside `operators`: a pattern for further samples to leave out, by their name or their ATen operators.
    refused: str = "(?!)"
    # Where all would take too long, a "module:function" that lists the operators that a tour keeps to.
    # None for no tour, where a cheaper backend has the same tables.
    toured: str | None = ""


@dataclass(frozen=True)
class Profile:
    """How the generator writes for a backend."""

    # For a setting, what a stage's `avoid` is for the stage. A path with that setting gets cases of its own.
    avoid: tuple[str, ...] = ()
    # Features that become likelier, and those that become rarer.
    favour: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()
    # For each property that the stage is held to, the features that test it. A fifth of the cases have one.
    properties: tuple[tuple[str, ...], ...] = ()
    # Scales the odds of the features that only Dynamo cares about.
    python: float = 1
    # A feature or layer that each case gets, since one of which the backend takes nothing says nothing.
    always: str = ""
    sweep: Sweep | None = None
    # Whether no path through it is swept, since it refuses most operators or changes their meaning.
    ends_sweep: bool = False
    # As "module:function", what lists its patterns as `Rewrite`s. That module's `fires` tries a case on one.
    rewrites: str = ""


@dataclass(frozen=True)
class SavedFormat:
    """A kind of file that `check --artifact` takes."""

    suffixes: tuple[str, ...]
    # A pattern for a member by which such an archive is known, whichever known suffix it has.
    member: str = "(?!)"


@dataclass(frozen=True)
class Backend:
    # The folder's modules that define stages. Groups list their paths in this order.
    modules: tuple[str, ...]
    # By the first one or two words of a culprit. The first is a stage's label.
    components: Mapping[tuple[str, ...], Component]
    # By the name of a stage, the value of its option `backend`, or a setting such as "freezing=true".
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    # By the name of a stage or the value of its option `backend`: what it runs, with its own package last.
    covers: Mapping[str, tuple[Package, ...]] = field(default_factory=dict)
    # By the name of a stage with the option `backend`, the default of that.
    default_backends: Mapping[str, str] = field(default_factory=dict)
    # By a package's name: lines that must run before it is imported. Every worker runs them as it starts.
    setup_of_packages: Mapping[str, str] = field(default_factory=dict)
    # By the function of the folder that makes a stage of such a file, as "module:function".
    saved_formats: Mapping[str, SavedFormat] = field(default_factory=dict)
    # For installing beside another torch: a requirement, and the releases of torch that it holds for.
    pins: Mapping[str, str] = field(default_factory=dict)
    # By the first two words of a culprit: the second word that earlier releases gave it, if the case needs a
    # NaN or an empty tensor. Entries that users have stored under that word stay known.
    former_blame: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    # The generator writes for these where it is given no path.
    typical_paths: tuple[str, ...] = ()
    # Backends are listed by this, and then by name.
    order: int = 100
