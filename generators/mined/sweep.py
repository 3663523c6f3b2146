"""The sweep: each operator in a backend's own lowerings, decompositions, translations or kernels."""

from __future__ import annotations

import contextlib
import functools
import math
import pkgutil
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from torchtrip.generators.base import sandbox
from torchtrip.generators.base.chooser import Chooser
from torchtrip.generators.base.generated import Generated
from torchtrip.generators.base.journal import Reject
from torchtrip.generators.base.options import SWEEP, GeneratorOptions
from torchtrip.generators.catalogue import aten_call, kernels, sample_table
from torchtrip.generators.catalogue.sample_table import Sample, family
from torchtrip.generators.mined.register import Catalogue, register
from torchtrip.generators.program import compiler_settings
from torchtrip.generators.sweep import drawn, moves, source, values
from torchtrip.generators.sweep.variants import DTYPES, Caller, Picker
from torchtrip.oracles.compat import tables
from torchtrip.oracles.stages import backends, registry
from torchtrip.oracles.types import paths

_INFERENCE = "no-grad"
# About a third. It is irrational, so that each shard of a campaign has the same share.
_SHARE = 1 / math.e
# Only reached through other operators. These give scratch memory or need it, or no graph may have them.
_INTERNAL = re.compile(
    r"mkldnn_rnn|\._embedding_bag|rrelu_with_noise|_efficientzerotensor|_foobar|prims\._.*token"
)
# These give a Python value, which is a constant of the graph or ends it.
_QUERY = re.compile(r"\.(sym_|equal\.|allclose|is_nonzero)")
_FOR_SPECIAL_VALUES = re.compile(r"nan|is(pos|neg)?inf|finite|\.fm(ax|in)|close")
# Without these, Dynamo leaves to eager an operator whose sizes depend on values.
_CAPTURING = {
    "torch._dynamo.config.capture_dynamic_output_shape_ops": True,
    "torch._dynamo.config.capture_scalar_outputs": True,
}
# A drawn dtype may be one that eager refuses.
_TRIES = 5
# Of later rounds.
_OTHER_CALLER_ODDS, _GRADIENT_ODDS, _SPECIAL_ODDS = 0.4, 0.25, 0.25


def position(index: int, options: GeneratorOptions) -> int | None:
    """Where in the sweep the case of this number is, or None if it is an ordinary program."""
    is_aimed = options.ops or _named(options) or options.only_ops
    if is_aimed or SWEEP in options.disable or not backends.swept(options.paths):
        return None
    sweep = kernels.sweep_of(backends.swept(options.paths))
    # A backend with a translation or a kernel of its own for every operator gets the other two thirds.
    share = 1 - _SHARE if sweep.operators and not sweep.delegated else _SHARE
    here = math.floor(index * share)
    return here if math.floor((index + 1) * share) > here and items(options) else None


def _named(options: GeneratorOptions) -> tuple[str, ...]:
    """A campaign asks for inference so that cases can share a batch, which aims it at nothing."""
    return tuple(name for name in options.enable if name not in (SWEEP, _INFERENCE))


@functools.cache
def _listed(path: str) -> frozenset[str]:
    """Core ATen, and the operators in the tables of the path's last stage."""
    stages, found = registry.resolve(path) if path else [], set(tables.core_aten())
    for table in stages[-1].diagnosis.tables(paths.options(path, stages)[-1]) if stages else ():
        # A torch may have moved a private table, or lack the backend.
        with contextlib.suppress(ImportError, AttributeError, TypeError):
            found.update(table.entries() if table.has_operators else ())
    return frozenset(found)


@dataclass(frozen=True)
class _Extent:
    """What a sweep covers."""

    path: str
    only: tuple[str, ...]
    disabled: tuple[str, ...]

    @classmethod
    def of(cls, options: GeneratorOptions) -> _Extent:
        backend = backends.swept(options.paths)
        path = next((path for path in options.paths if backends.swept((path,)) == backend != ""), "")
        return cls(path, options.only_ops or _named(options), options.disable)

    def allows(self, *names: str) -> bool:
        return {*names}.isdisjoint(self.disabled) and not (self.only and {*names}.isdisjoint(self.only))

    def names(self, operator: str) -> bool:
        """Whether it was asked for as an ATen operator, with or without its overload."""
        return operator in self.only or operator.rpartition(".")[0] in self.only

    def takes(self, sample: Sample) -> bool:
        sweep = kernels.sweep_of(backends.swept((self.path,)) if self.path else "")
        is_named = any(map(self.names, (sample.operator, *sample.forward, *sample.backward)))
        is_allowed = is_named or self.allows(sample.name, aten_call.stem(sample.operator))
        if not (is_allowed and kernels.takes_sample(sweep, sample)):
            return False
        if sweep.delegated and not self.only and not kernels.is_delegated(sweep.delegated, sample):
            return False
        avoided = _avoided(self)
        # A negative epsilon makes NaN of a small variance, and is no argument that a model has.
        if (sample.encoded.get("eps") or 0) < 0:
            return False
        if DTYPES[values.PLAIN[sample.kind]][2] in avoided:
            return False
        if "empty" in avoided and any(0 in x.shape for x in sample.operands):
            return False
        return "zero-dim" not in avoided or all(x.shape for x in sample.operands)


@functools.cache
def _avoided(extent: _Extent) -> tuple[str, ...]:
    stages = registry.resolve(extent.path) if extent.path else ()
    by_stages = (name for stage in stages for name in stage.fuzzing.avoid)
    return (*extent.disabled, *by_stages, *(backends.avoided_by_settings(extent.path) if stages else ()))


@functools.lru_cache(maxsize=64)
def _reaching(extent: _Extent) -> dict[str, dict[str, list[Sample]]]:
    """By operator, the samples that reach it, by their own operator."""
    found: dict[str, dict[str, list[Sample]]] = {}
    for operator, samples in sample_table.by_operator().items():
        for sample in filter(extent.takes, samples):
            for reached in dict.fromkeys((operator, *sample.forward, *sample.backward)):
                found.setdefault(reached, {}).setdefault(operator, []).append(sample)
    return found


@functools.lru_cache(maxsize=64)
def _items(extent: _Extent) -> list[tuple[str, ...]]:
    """The entries of each family of operators."""
    reaching = _reaching(extent)
    taken = [s for operator, callers in reaching.items() for s in callers.get(operator, ())]
    # An operator for which a backend only calls eager's kernel still has its shapes and strides worked out.
    entries = {
        each
        for sample in taken
        if sample.is_public
        for each in sample.forward
        if each in reaching.get(each, ()) or family(each) == family(sample.operator)
    }
    listed = _listed(extent.path)
    if extent.only:
        own = (s.operator for s in taken if extent.allows(s.name, aten_call.stem(s.operator)))
        entries, listed = {*own, *filter(extent.names, reaching)}, frozenset()
    for operator in listed:
        stand_in = Sample(operator, "", "f", {}, False, (), [operator], (), [operator])
        is_drawn = operator not in sample_table.by_operator() and drawn.can_draw(operator)
        if operator in reaching.get(operator, ()) or (is_drawn and extent.takes(stand_in)):
            entries.add(operator)
    families: dict[str, list[str]] = {}
    for entry in sorted(
        each
        for each in entries
        if not _QUERY.search(each) and (_can_call(each) or len(reaching.get(each, ())) > 1)
    ):
        families.setdefault(family(entry), []).append(entry)
    return list(map(tuple, families.values()))


def items(options: GeneratorOptions) -> Sequence[tuple[str, ...]]:
    suits = SWEEP in options.enable or backends.swept(options.paths)
    return _items(_Extent.of(options)) if suits and sample_table.by_operator() else ()


def _can_call(operator: str) -> bool:
    is_prim_view = operator.startswith("prims.") and aten_call.overload(operator).is_view
    return not (is_prim_view or _INTERNAL.search(operator))


def _callers(entry: str, extent: _Extent, gradients: bool) -> list[Sequence[Sample]]:
    """The samples of each operator that reaches it. The one that can be moved most freely is first."""
    found = dict(_reaching(extent).get(entry, {}))
    if entry not in sample_table.by_operator() and drawn.can_draw(entry) and not extent.only:
        found[entry] = [
            s for s in drawn.samples(entry) if DTYPES[values.PLAIN[s.kind]][2] not in _avoided(extent)
        ]
    is_backward = gradients and "backward" in entry
    is_inner = aten_call.stem(entry).startswith("_") and entry not in _listed(extent.path)
    usable = (
        [s for s in samples if is_backward or entry in (s.operator, *s.forward)] for samples in found.values()
    )

    def rank(samples: Sequence[Sample]) -> tuple[int, ...]:
        operator = samples[0].operator
        is_stranger = family(operator) != family(entry) and not is_inner
        return (
            is_backward and "backward" in operator,
            is_stranger,
            not moves.is_checked(operator),
            not samples[0].is_public,
            operator != entry,
            len(samples[0].forward),
        )

    return sorted((each for each in usable if each and _can_call(each[0].operator)), key=rank)


def _chosen(item: Sequence[str], extent: _Extent, gradients: bool, picker: Picker) -> Iterator[Caller]:
    chosen: dict[str, tuple[list[Sample], set[str]]] = {}
    chooser = picker.chooser
    is_trained = gradients and not picker.is_first and chooser.chance(_GRADIENT_ODDS)
    for entry in item:
        callers = _callers(entry, extent, gradients)
        if not picker.is_first and callers and chooser.chance(_OTHER_CALLER_ODDS):
            callers = [chooser.pick([each for each in callers if each[0].is_public] or callers)]
        # Called itself, it shows the results that its caller drops. A translator may take the caller whole.
        is_listed = picker.sweep.operators and entry in _listed(extent.path)
        own = [each for each in callers[1:] if each[0].operator == entry and (each[0].is_public or is_listed)]
        for samples in (*callers[:1], *own):
            chosen.setdefault(samples[0].operator, (list(samples), set()))[1].add(entry)
    for operator, (samples, entries) in chosen.items():
        is_backward = any("backward" in entry and entry != operator for entry in entries)
        # Those that reach the most of these entries.
        pool = {
            s: None
            for entry in sorted(entries)
            for s in _reaching(extent).get(entry, {}).get(operator, samples)
        }
        reached = {s: entries & {operator, *s.forward, *s.backward} for s in pool}
        for group in dict.fromkeys(map(frozenset, reached.values())):
            if not any(group < other for other in reached.values()):
                fitting = [s for s in pool if reached[s] == group or s.kind != "f"]
                yield Caller(fitting, group, (gradients and is_backward) or is_trained)


def write(item: tuple[str, ...], round_: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    """If eager takes no call of this item, a later one has its place."""
    everything = items(options)
    start = everything.index(item)
    with sandbox.isolated():
        for each in (*everything[start:], *everything[:start]):
            for _ in range(_TRIES):
                with contextlib.suppress(Reject):
                    return _case(each, round_, chooser, options)
    raise Reject


def _gives_sizes(operator: str) -> bool:
    tags = aten_call.overload(operator).tags
    return "index" not in operator and not {
        torch.Tag.dynamic_output_shape,
        torch.Tag.data_dependent_output,
    }.isdisjoint(tags)


def _is_random(operator: str) -> bool:
    """Some have the tag only for a dropout that may be 0."""
    is_tagged = torch.Tag.nondeterministic_seeded in aten_call.overload(operator).tags
    return is_tagged and not re.search("attention|lstm|gru|rnn", operator)


def _case(item: Sequence[str], round_: int, chooser: Chooser, options: GeneratorOptions) -> Generated:
    extent, sweep = _Extent.of(options), kernels.sweep_of(backends.swept(options.paths))
    disabled = _avoided(extent)
    # A runtime with a list of operators lacks many kernels for integers, and a refusal would hide the floats.
    has_integers = any(
        s.kind == "i" for entry in item for s in _reaching(extent).get(entry, {}).get(entry, ())
    )
    of_integers = bool(sweep.operators) and round_ == 1 and has_integers
    picker = Picker(sweep, chooser, round_ == 0 or of_integers, disabled, "int64" if of_integers else "")
    gradients = bool(extent.path) and sweep.gradients and "gradients" not in disabled
    # The second round calls each backward itself, since a compiler may differentiate its forward in parts.
    callers = list(
        _chosen(item, extent, gradients and round_ != 1 and _INFERENCE not in options.enable, picker)
    )
    if not (variants := picker.variants(callers) if callers else []):
        raise Reject
    # Special values are where most known bugs are, and one of those would hide the first round's others.
    has_special = round_ == 1 or (round_ > 1 and chooser.chance(_SPECIAL_ODDS))
    has_special |= bool(_FOR_SPECIAL_VALUES.search(item[0]))
    calls = values.ALL_CALLS if has_special and "special-values" not in disabled else values.FINITE_CALLS
    settings = ["NO_GRAD = True"] if _INFERENCE in options.enable else []
    # A random result is compared over many runs of each call, and other inputs seldom change it.
    if "later-calls" in disabled or any(map(_is_random, item)):
        calls = 1
    text = source.case_file(variants, calls, settings, sweep.gradients)
    if sweep.gradients and any(map(_gives_sizes, item)):
        text = compiler_settings.added(text, _CAPTURING)
    features = ("gradients", SWEEP) if "requires_grad_" in text else (SWEEP,)
    return Generated(text, tuple(variant.sample.name for variant in variants), features)


def _is_toured(item: tuple[str, ...], options: GeneratorOptions) -> bool:
    if toured := kernels.sweep_of(backends.swept(options.paths)).toured:
        # A torch may have moved a private table.
        with contextlib.suppress(ImportError, AttributeError, TypeError):
            return not pkgutil.resolve_name(toured)().isdisjoint(item)
    return toured is not None


CATALOGUE = Catalogue(
    SWEEP,
    "Each operator in the backend's own tables, with its arguments off their defaults.",
    items,
    write,
    lambda operators: map(aten_call.stem, operators),
    lambda operators, options: _listed(_Extent.of(options).path).intersection(operators),
    _is_toured,
)
register(CATALOGUE)
