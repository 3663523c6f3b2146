"""Writes the case file for a seed and options."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import zlib
from typing import Any

from torchtrip.generators.assembly import write_from
from torchtrip.generators.base import cache
from torchtrip.generators.base.chooser import Chooser, SeededChooser
from torchtrip.generators.base.feature import FEATURES
from torchtrip.generators.base.generated import Generated, Tape
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import SWEEP, GeneratorOptions, OptionsError
from torchtrip.generators.catalogue import library, sample_table
from torchtrip.generators.mined import own_operators, register, sweep
from torchtrip.generators.mined.register import CATALOGUES
from torchtrip.generators.mutate.inputs import add_call_of_other_layouts
from torchtrip.generators.mutate.mutation import changed, mutated
from torchtrip.generators.program import compiler_settings
from torchtrip.generators.program.target import targets
from torchtrip.oracles.stages import backends
from torchtrip.oracles.types.paths import Path

__all__ = ["Generated", "choices", "generate", "prepare", "validate"]

# With no options, about one try in fifty is rejected. Narrow options can make that nine in ten.
_TRIES = 200
_CATALOGUE_TRIES = 20
_SETTINGS_ODDS, _WITH_EQUAL_SETTINGS = 0.25, 16


def prepare(drawn: dict[str, Any] | None = None, options: GeneratorOptions | None = None) -> None:
    """Fill and load the caches, and read the catalogue that the options walk. A fork may follow.

    `drawn` is what `cache.drawn` gave in torchtrip's own interpreter.
    """
    cache.accept(drawn or cache.drawn())
    library.by_name()
    sample_table.by_operator()
    if options:
        (register.enabled(options) or sweep.CATALOGUE).items(options)


def generate(seed: int, index: int, options: GeneratorOptions, seeded: tuple[str, ...] = ()) -> Generated:
    """The same case in any process, for the same arguments and installed versions.

    `seeded` are the table entries that a pool has seeds for.
    """
    # Each swept backend has numbers of its own, which must not give the programs of another.
    chooser = SeededChooser(seed + zlib.crc32(backends.swept(options.paths).encode()), index)
    if options.has_own_operators:
        for _ in range(_CATALOGUE_TRIES):
            with contextlib.suppress(Reject):
                return for_own_operator(seed, index, chooser, options)
        raise OptionsError("eager takes no case of this operator with these options")
    if catalogue := register.enabled(options):
        for _ in range(_CATALOGUE_TRIES):
            with contextlib.suppress(Reject):
                return catalogue.case(seed, index, chooser, options, seeded)
        # Eager takes no case of this item, so an ordinary program has its number.
        options = dataclasses.replace(options, enable=tuple(n for n in options.enable if n not in CATALOGUES))
    elif (position := sweep.position(index, options)) is not None:
        with contextlib.suppress(Reject):
            return sweep.CATALOGUE.case(seed, position, chooser, options)
    if not (options.ops or options.only_ops):
        stages = {name for path in options.paths for name in Path(path).names}
        needed = (profile.always for name, profile in backends.profiles().items() if name in stages)
        wanted = [name for name in needed if name and name not in options.disable][:1]
        options = dataclasses.replace(options, enable=(*options.enable, *wanted))
    for _ in range(_TRIES):
        with contextlib.suppress(Reject):
            return write_from(Tape(options, chooser.below(2**32), ()))
    validate(options)
    raise OptionsError(
        "no valid program fits these options; allow more operators or features, or ask for fewer calls"
    )


def for_own_operator(seed: int, index: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    """Every other round is mutated. That brings other layouts, mixed dtypes and users of the result."""
    case = own_operators.CATALOGUE.case(seed, index, chooser, options)
    if index // len(own_operators.items(options)) % 2:
        target = targets(options.paths)[0]
        source = changed(case.source, case.source, chooser, target, [add_call_of_other_layouts])
        require(case.operators[0] in source)
        return dataclasses.replace(case, source=source)
    return case


def mutate(
    seed: int, index: int, parent: Generated, donor: Generated, options: GeneratorOptions
) -> Generated:
    """A case that differs a little from `parent`, or else a new one. It may take parts of `donor`."""
    target = targets(options.paths)[0]
    try:
        case = mutated(parent, donor, SeededChooser(seed, index), target, is_aimed=bool(options.near))
    except Reject:
        return generate(seed, index, options)
    # Only cases with equal settings share a compile, so neighbours draw the same.
    chooser = SeededChooser(seed, -1 - index // _WITH_EQUAL_SETTINGS)
    settings = compiler_settings.draw(chooser, target.path) if chooser.chance(_SETTINGS_ODDS) else {}
    return dataclasses.replace(case, source=compiler_settings.added(case.source, settings))


def neighbour(index: int, source: str, options: GeneratorOptions) -> str | None:
    """The case with a change or two, and nothing added."""
    with contextlib.suppress(Reject):
        return changed(source, source, SeededChooser(0, index), targets(options.paths)[0])
    return None


def catalogue_names() -> list[str]:
    return list(CATALOGUES)


def catalogue_size(options: GeneratorOptions) -> int:
    """Of the one that the options enable. It is 0 if that does not suit their paths."""
    if SWEEP in options.enable and not backends.swept(options.paths):
        return 0
    catalogue = register.enabled(options)
    return len(catalogue.walked(options)) if catalogue else 0


def choices() -> dict[str, Any]:
    summaries = {name: each.summary for table in (FEATURES, CATALOGUES) for name, each in table.items()}
    return {
        "features": dict(sorted(summaries.items())),
        "operators": library.operator_names(),
        "layers": library.layer_names(),
    }


def validate(options: GeneratorOptions) -> None:
    if options.ops is not None and options.ops < 1:
        raise OptionsError(f"a program needs at least 1 operator call, not {options.ops}")
    callable_names = [*library.operator_names(), *library.layer_names()]
    for name in (*options.enable, *options.disable):
        _require_known(name, [*FEATURES, *CATALOGUES, *callable_names], "feature, operator or layer")
    if options.has_own_operators:
        if options.ops or options.enable:
            raise OptionsError("an operator of your own gets cases of its own, with no other feature or size")
        own_operators.items(options)
        return
    for name in options.only_ops:
        if name not in options.aten_names:
            _require_known(name, callable_names, "operator or layer")
        elif not sweep.items(dataclasses.replace(options, only_ops=(name,))):
            raise OptionsError(f"no call is known that reaches {name} on these paths")
    if both := sorted({*options.enable, *options.only_ops} & {*options.disable}):
        raise OptionsError(f"{both[0]!r} is both asked for and disabled")
    if options.only_ops and (
        stray := [n for n in options.enable if n not in (*FEATURES, *CATALOGUES, *options.only_ops)]
    ):
        raise OptionsError(f"{stray[0]!r} is enabled, but is not among the only operators to call")
    if SWEEP in options.enable:
        if options.ops or any(name in FEATURES for name in options.enable):
            raise OptionsError("the sweep writes cases of its own, so it goes with no other feature or size")
    elif all(name in options.disable for name, feature in FEATURES.items() if feature.build):
        raise OptionsError("every feature that writes statements is disabled")
    apart = [dataclasses.replace(options, paths=(path,)) for path in options.paths]
    if apart and (catalogue := register.enabled(options)) and not any(map(catalogue.items, apart)):
        raise OptionsError(f"{catalogue.name} has nothing for these paths and operators")


def _require_known(name: str, known: list[str], what: str) -> None:
    if name not in known:
        close = difflib.get_close_matches(name.rpartition(".")[2], known, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "`torchtrip features` lists them."
        raise OptionsError(f"unknown {what} {name!r}. {advice}")
