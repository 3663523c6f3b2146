"""The odds of one case. Each case turns on only some features, so that a shallow bug cannot hide the rest."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch

from torchtrip.generators.base.chooser import Chooser, Table
from torchtrip.generators.base.feature import FEATURES, Feature
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.catalogue import library
from torchtrip.generators.catalogue.op_template import OpTemplate
from torchtrip.generators.program.target import Target, targets

# The size of the first dimension in a case whose later calls change it. No other size is a multiple of it.
BATCH = 5
LATER_BATCHES = (3, 2, 7)
_SIZES = (2, 3, 4, 1, 3, 2, 4, 6)

# What is left of the odds of something behind a known bug: enough to find a second bug in it.
AVOIDED = 0.1
# The factors for the features that a target favours, and for those that it takes only in part.
_BOOST, _RARE = 2.5, 0.4
_GROUP_ODDS = 0.6
# The share of a path's cases that test one of its stages' own properties.
_PROPERTY_ODDS = 0.2

# What an ordinary program leaves out. Their bugs are real, but few users meet them.
CORNERS = frozenset(
    {
        *("bools", "double", "half", "bfloat16", "small-integers", "complex", "zero-dim", "empty"),
        *("special-values", "huge-scalars", "bool-scalars", "complex-scalars", "odd-names", "odd-literals"),
    }
)

# Features that mean most together: while the first is on, the second joins it with these odds.
_COMPANIONS = (
    ("var-kwargs", "keywords", 0.7),
    ("var-args", "keywords", 0.7),
    ("keyword-only", "defaults", 0.7),
    ("buffer-updates", "gradients", 0.4),
    ("foreach", "gradients", 0.4),
    ("loss", "gradients", 0.8),
    ("gradients", "loss", 0.2),
    ("checkpointing", "dropout", 0.4),
    ("dropout", "compiler-settings", 0.4),
    ("shifts", "input-writes", 0.7),
    ("reindexing", "new-sizes", 0.25),
    ("reindexing", "vector-sizes", 0.2),
    ("gradients", "bfloat16", 0.2),
    ("gradients", "double", 0.1),
    ("gradients", "zero-dim", 0.15),
    ("gradients", "constants", 0.15),
    ("huge-scalars", "scalar-operands", 0.4),
    ("bool-scalars", "scalar-operands", 0.6),
    ("complex-scalars", "scalar-operands", 0.6),
    ("scalar-operands", "integers", 0.2),
    ("arithmetic", "integers", 0.3),
    ("channels-last", "fusions", 0.2),
    ("strided", "view-writes", 0.2),
    *((name, "small-integers", 0.25) for name in ("vector-reductions", "tiles")),
    *((name, "half", 0.15) for name in ("vector-reductions", "long-reductions", "norm-patterns")),
    *((name, "bfloat16", 0.15) for name in ("vector-reductions", "long-reductions", "transformer-blocks")),
    ("half", "large-values", 0.4),
    ("conv-patterns", "channels-last", 0.2),
)

DTYPES: dict[str, tuple[torch.dtype, ...]] = {
    "integers": (torch.int64,),
    "bools": (torch.bool,),
    "double": (torch.float64,),
    "half": (torch.float16,),
    "bfloat16": (torch.bfloat16,),
    "small-integers": (torch.int32, torch.uint8, torch.int8, torch.int16),
    "complex": (torch.complex64,),
}


@dataclass(frozen=True)
class Policy:
    options: GeneratorOptions
    target: Target
    # The target's tags, and "training" in training mode.
    tags: frozenset[str]
    on: frozenset[str]
    # The features to start the program with.
    first: tuple[str, ...]
    statements: Table[Feature]
    groups: Table[Table[OpTemplate]]
    op_table: library.OpTable
    dtypes: tuple[torch.dtype, ...]
    sizes: tuple[int, ...]

    def varies(self, size: int) -> bool:
        """Whether a later call may change a dimension of this size."""
        return "new-sizes" in self.on and size > 0 and size % BATCH == 0

    def admits(self, value: object) -> bool:
        """An ordinary program computes no NaN, which would hide whatever is computed from it."""
        if not isinstance(value, torch.Tensor):
            return True
        if value.is_complex():
            return "complex" in self.on or "few-operators" not in self.tags
        if "ordinary" not in self.on or not value.is_floating_point():
            return True
        return value.layout != torch.strided or not math.isnan(value.detach().sum())

    def templates_named(self, names: tuple[str, ...]) -> list[list[OpTemplate]]:
        """The templates of each operator or layer in `names`: those that the target takes, if any."""
        known = (templates for name in names if (templates := library.by_name().get(name)))
        return [
            [template for template in templates if library.suits(template, self.tags)] or templates
            for templates in known
        ]


def draw_policy(chooser: Chooser, options: GeneratorOptions) -> Policy:
    target = chooser.pick(_suitable_targets(options))
    odds = _feature_odds(options, target)
    on = chooser.subset(odds)
    first = _property(chooser, options, target)
    on.update(first)
    for leader, follower, chance in _COMPANIONS:
        if leader in on and follower in odds and follower not in options.avoid and chooser.chance(chance):
            on.add(follower)
    if "ordinary" in on and CORNERS.isdisjoint(options.enable):
        on -= CORNERS
    elif "ordinary" in options.enable:
        on -= CORNERS.difference(options.enable)
    else:
        on.discard("ordinary")
    if "training" not in options.enable and (first or _asks_for_eval_only(options)):
        on.discard("training")
    if "training" in on:
        on -= {name for name in on if "training" in FEATURES[name].never and name not in options.enable}
    if "gradients" in on and "no-grad" not in options.enable:
        on.discard("no-grad")
    if "dynamic-dims" in on and "new-sizes" not in options.disable:
        on.add("new-sizes")
    tags = target.tags | ({"training"} & on)
    op_table = library.op_table(tags, target.nearby)
    groups = [(table, share) for share, table in op_table.groups.values() if table]
    kept = [group for group in groups if not chooser.chance(1 - _GROUP_ODDS)]
    dtypes = [chooser.pick(choices) for name, choices in DTYPES.items() if name in on]
    return Policy(
        options,
        target,
        tags,
        frozenset(on),
        first,
        Table((FEATURES[name], FEATURES[name].weight) for name in odds if name in on),
        Table(kept or groups),
        op_table,
        (torch.float32, *dtypes),
        (chooser.pick((3, 2, 4)),) * 5 + (2, 3) if "coinciding-sizes" in on else _SIZES,
    )


def _property(chooser: Chooser, options: GeneratorOptions, target: Target) -> tuple[str, ...]:
    """Known bugs nearby do not make these rarer. Options that aim a campaign elsewhere leave them out."""
    usable = [
        names
        for profile in target.profiles
        for names in profile.properties
        if all(name in _feature_odds(options, target) for name in names)
    ]
    is_aimed = options.enable or options.only_ops or options.ops
    return chooser.pick(usable) if usable and not is_aimed and chooser.chance(_PROPERTY_ODDS) else ()


def _asks_for_eval_only(options: GeneratorOptions) -> bool:
    """Dropout, for one, is random in training mode."""
    asked = filter(None, map(library.by_name().get, options.enable + options.only_ops))
    return any(all("training" in template.never for template in templates) for templates in asked)


def _fits(feature: Feature, target: Target) -> bool:
    return feature.never.isdisjoint(target.tags) and (not feature.only or bool(feature.only & target.tags))


@functools.lru_cache(maxsize=64)
def _suitable_targets(options: GeneratorOptions) -> list[Target]:
    """Those that take the most of the features that the user asked for."""
    wanted = [FEATURES[name] for name in options.enable if name in FEATURES]
    scores = [
        (target, sum(_fits(feature, target) for feature in wanted)) for target in targets(options.paths)
    ]
    best = max(score for _, score in scores)
    return [target for target, score in scores if score == best]


@functools.lru_cache(maxsize=512)
def _feature_odds(options: GeneratorOptions, target: Target) -> dict[str, float]:
    """Of the features that can be on."""
    return {name: odds for name, feature in FEATURES.items() if (odds := _odds(feature, options, target))}


def _odds(feature: Feature, options: GeneratorOptions, target: Target) -> float:
    if feature.name in options.enable:
        return 1
    if feature.name in options.disable or not _fits(feature, target):
        return 0
    if options.only_ops and feature.build:
        # Most statements would be rejected for the operators that they call.
        return feature.odds if feature.name == "operators" else 0
    odds, profiles = feature.odds, target.profiles
    if feature.boost & target.tags or any(feature.name in profile.favour for profile in profiles):
        odds *= _BOOST
    if any(feature.name in profile.rare for profile in profiles):
        odds *= _RARE
    if feature.never & target.nearby:
        odds *= 2 * library.NEARBY_PENALTY
    if feature.only == {"dynamo"}:
        odds *= math.prod(profile.python for profile in profiles)
    return min(odds, 1) * (AVOIDED if feature.name in options.avoid else 1)
