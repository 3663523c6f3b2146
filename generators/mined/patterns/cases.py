"""The catalogue: finds a program that fires each rewrite, and writes it with some of its neighbours."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import itertools
import math
import pkgutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from torchtrip.generators.base import cache, sandbox
from torchtrip.generators.base.chooser import Chooser, SeededChooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject, require
from torchtrip.generators.base.options import GeneratorOptions
from torchtrip.generators.mined.patterns import instances, neighbours
from torchtrip.generators.mined.patterns.sketch import LATER_VALUES, Sketch, is_valid
from torchtrip.generators.mined.patterns.writing import case_file
from torchtrip.generators.mined.register import Catalogue
from torchtrip.generators.program.target import stages_of, targets
from torchtrip.oracles.eager.case import Case, load_case
from torchtrip.oracles.types.rewrite import Rewrite
from torchtrip.oracles.types.stage import Aspect

_NAME = "mined-patterns"
# A probe takes about 0.05 s for each call, and a case must be written within 20 s. A function has few holes.
_PROBES, _PROBED_STEPS, _PROBES_OF_A_FUNCTION, _DRAWS = 30, 240, 2, 60
# A case grows by neighbours until it has this many calls, parts or elements of tensors.
_STEPS, _MOST_PARTS, _ELEMENTS = 24, 10, 12_000
_COPY_ODDS = 0.5
# So that a rewrite with one entry is not lost beside one with a hundred.
_ITEMS_OF_A_FAMILY = 2
# What a private table raises on a torch that has moved it.
_MOVED = (ImportError, AttributeError, TypeError, KeyError)


@dataclass(frozen=True)
class Item:
    rewrite: Rewrite
    fires: Callable[[Rewrite, Case], bool]


def _items(options: GeneratorOptions) -> Sequence[Item]:
    if options.ops or options.only_ops:
        return ()
    # The last profile is that of a setting, which knows better than that of its backend.
    aimed = (each for each in targets(options.paths) if not each.names_device)
    readers = (next((p.rewrites for p in reversed(each.profiles) if p.rewrites), "") for each in aimed)
    items = [item for reader in dict.fromkeys(filter(None, readers)) for item in _read(reader)]
    return [item for item in items if not (item.rewrite.gradients and "gradients" in options.disable)]


@functools.cache
def _read(reader: str) -> list[Item]:
    try:
        rewrites = [each for each in pkgutil.resolve_name(reader)() if instances.can_draw(each.outputs)]
    except _MOVED:
        return []
    fires = importlib.import_module(reader.partition(":")[0]).fires
    sizes = collections.Counter(each.family for each in rewrites)
    items = (Item(each, fires) for each in rewrites)
    return [item for item in items for _ in range(_ITEMS_OF_A_FAMILY // sizes[item.rewrite.family] or 1)]


def _candidate(rewrite: Rewrite, number: int) -> tuple[Sketch, Mapping[str, Any]]:
    """The same on every call. Raises Reject if the number gives no valid program."""
    chooser = SeededChooser(zlib.crc32(rewrite.name.encode()), number)
    return instances.draw(rewrite, chooser, number % 3 == 2), rewrite.settings[number % len(rewrite.settings)]


def _search(item: Item) -> int:
    """The number of a candidate that fires, or else of a valid one."""
    rewrite, valid, steps = item.rewrite, list[int](), 0
    for number in range(_DRAWS):
        with contextlib.suppress(Reject):
            sketch, settings = _candidate(rewrite, number)
            with load_case(case_file(rewrite, [sketch], settings, rewrite.gradients, ())) as case:
                if item.fires(rewrite, case):
                    return number
            valid.append(number)
            steps += len(sketch.steps)
        if len(valid) == (_PROBES_OF_A_FUNCTION if rewrite.function else _PROBES) or steps > _PROBED_STEPS:
            break
    return valid[-1] if valid else 0


@functools.cache
def _folder() -> Path:
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    return cache.folder() / f"patterns-{torch.__version__.partition('+')[0]}-{zlib.crc32(sources):08x}"


@functools.cache
def _found(item: Item) -> int:
    file = _folder() / f"{zlib.crc32(item.rewrite.name.encode()):08x}-{item.rewrite.digest}"
    with contextlib.suppress(OSError, ValueError):
        return int(file.read_text())
    number = _search(item)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(number))
    return number


def _variations(rewrite: Rewrite, found: Sketch, chooser: Chooser, dtypes: bool) -> Iterator[Sketch]:
    """Its neighbours, and among them some of its square form and another instance."""
    square = neighbours.squared(found, chooser.between(3, 4))
    of_square = neighbours.near(square, chooser, dtypes=False) if is_valid(square) else iter(())
    for count, each in enumerate(neighbours.near(found, chooser, dtypes), 1):
        yield each
        if count % 3 == 0:
            yield from itertools.islice(of_square, 1)
        if count == 5:
            with contextlib.suppress(Reject):
                yield instances.draw(rewrite, chooser, chooser.chance(0.3))


def _dtypes(sketch: Sketch) -> set[torch.dtype]:
    return {each.dtype for each in sketch.tensors.values()}


def _keeps_aliasing(options: GeneratorOptions) -> bool:
    return all(Aspect.ALIASING not in stage.loses for path in options.paths for stage in stages_of(path))


def _write(item: Item, round_: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    rewrite = item.rewrite
    is_plain = any("half" in p.rare or "double" in p.rare for t in targets(options.paths) for p in t.profiles)
    with sandbox.isolated():
        found, settings = _candidate(rewrite, _found(item))
        # A random result is compared over many runs of each call, so such a case stays small.
        is_random = any(step.is_random for step in found.steps.values())
        parts, centre = [found], found
        if round_ and chooser.chance(0.5):
            # Its neighbours are then two changes away, or those of an instance that may not fire.
            centre = chooser.pick([*_variations(rewrite, found, chooser, not is_plain), found])
        for each in _variations(rewrite, centre, chooser, not is_plain):
            # Freezing fails on most dtypes, which would hide the rest of the one case that the pool keeps.
            if rewrite.constants and not round_ and not _dtypes(each) & _dtypes(found) and each.tensors:
                continue
            parts.append(each)
            steps = sum(len(part.steps) for part in parts)
            elements = sum(math.prod(x.shape) for part in parts for x in part.tensors.values())
            if len(parts) == (2 if is_random else _MOST_PARTS) or steps >= _STEPS or elements >= _ELEMENTS:
                break
        may_train = not (rewrite.constants or "no-grad" in options.enable or "gradients" in options.disable)
        gradients = rewrite.gradients or bool(round_ and may_train and chooser.chance(0.3))
        later = () if is_random or "later-calls" in options.disable else LATER_VALUES
        # Many rewrites are known to change strides or aliasing. Such a case would never become a seed.
        copies = _keeps_aliasing(options) and (not round_ or chooser.chance(_COPY_ODDS))
        source = case_file(rewrite, parts, settings, gradients, later[: 1 if gradients else None], copies)
    operators = tuple(step.operator for part in parts for step in part.steps.values())
    require(not {*operators} & {*options.disable})
    return Generated(source, operators, ("gradients", _NAME) if gradients else (_NAME, "no-grad"))


PATTERNS = Catalogue(
    _NAME,
    "What each pattern and rewrite rule of the compiler under test looks for, with near misses.",
    _items,
    _write,
    lambda item: (*item.rewrite.functions, *item.rewrite.family.split(".")),
    lambda item, options: {item.rewrite.name},
)
