"""Finds the first layer at which a converted model parts from eager.

The converted model's tensors are matched to those that pass between eager's modules. Then eager runs again,
and is handed the converted model's tensor at each of those points. What differs at the next point is the
doing of the code between the two, and is not inherited.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from torchtrip.oracles.compare import float64
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import control_flow, dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Case, copies_of
from torchtrip.oracles.eager.observe import REPEATS, Observation, Observer
from torchtrip.oracles.gate import intermediates, outputs, points
from torchtrip.oracles.gate.matching import EXACT_ULPS, Matcher, Replace, Sighted, distance, sketch
from torchtrip.oracles.gate.points import Key, Point
from torchtrip.oracles.run.conversion import Conversion
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.layers import Layer, Standing, at_fault
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.names import leaves_module
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import Settings
from torchtrip.oracles.types.stage import Stage

# A layer is wrong if it is this many times further from eager's than eager's is from float64.
_ROUNDINGS = 16
# An error that is this many times over its limit is no borderline one.
_CLEARLY = 10
# These many backward passes tell roughly what each layer's error does. The worst layers then get a run each.
_PROBES, _RUN_ALONE = 4, 8


def with_layers(
    reference: Reference, path: str, stages: Sequence[Stage], result: Result, capture: Capture | None
) -> Result:
    """The finding with its layers, the one at fault as its module. `capture` saves converting again."""
    assert result.mismatch and result.mismatch.call is not None
    if not any(reference.case.model().children()):
        return result
    layers: tuple[Layer, ...] = ()
    try:
        layers = _Search(reference.for_path(path, stages), path, stages).layers(
            result.mismatch.call, result.mismatch.where, capture
        )
        reason = "none is wrong once its results are read, so the fault may be in a fusion of several"
    except _NoLayers as error:
        reason = str(error)
    except Exception as error:
        # The finding stands, whatever becomes of the search for its place.
        reason = f"the search raised {type(error).__name__}: {error}"[:300]
    if (first := at_fault(layers)) is None:
        return dataclasses.replace(
            result, layers=layers, notes=(*result.notes, f"no layer is named: {reason}")
        )
    mismatch = dataclasses.replace(result.mismatch, module=first.module)
    return dataclasses.replace(result, layers=layers, mismatch=mismatch)


class _NoLayers(Exception):
    """The message says why."""


class _Search:
    def __init__(self, reference: Reference, path: str, stages: Sequence[Stage]) -> None:
        self._reference, self._path, self._stages = reference, path, stages
        self._observer = Observer(reference.case, gradients=False, aliases=False)
        self._history: list[int] = []
        self._call = 0
        # The memory of the running model's own tensors, which must not be written to.
        self._held: set[int] = set()

    def layers(self, call: int, output: Where, capture: Any) -> tuple[Layer, ...]:
        if any(stage.running.replaces_eager for stage in self._stages):
            raise _NoLayers("the quantized model has other layers than the one given")
        self._call, self._history = call, self._reference.history((call + 1) * REPEATS - 1)
        sighted = self._sight()
        conversion = Conversion(self._reference, self._path, self._stages)
        with conversion.settings():
            if not self._match_in_graph(sighted, conversion, None if self._history else capture):
                self._match_by_returning(sighted)
        errors = self._force(sighted)
        if errors:
            # Not every model has a backward, and the table stands without the shares.
            with contextlib.suppress(RuntimeError):
                self._share_out(sighted, errors, output)
        return tuple(_rows(sighted))

    def _run_eager(self, visit: Callable[[Point, torch.Tensor], None], observer: Observer) -> Any:
        """`visit` may write to the tensors. The result is what the model returns."""
        model, returned = observer.case.model(), []
        for _ in observer.observe(model, self._history):
            pass
        points.watch(model, visit)
        model.register_forward_hook(lambda module, args, output: returned.append(output))
        self._held = {dispatch.storage_id(tensor) for tensor in (*model.parameters(), *model.buffers())}
        dataclasses.replace(observer, copy=lambda tensor: None).run(model, self._call, len(self._history))
        return returned[0] if returned else None

    def _run_replacing(
        self, sighted: list[Sighted], replace: Replace, observer: Observer | None = None
    ) -> Any:
        by_key = {found.point.key: found for found in sighted}

        def visit(point: Point, tensor: torch.Tensor) -> None:
            if not (found := by_key.get(point.key)) or tensor.shape != found.shape:
                return
            theirs = replace(found, tensor)
            overlaps = any(n > 1 and not s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
            if theirs is not None and not (overlaps or dispatch.storage_id(tensor) in self._held):
                tensor.data.copy_(theirs.reshape(found.shape))

        return self._run_eager(visit, observer or self._observer)

    def _sight(self) -> list[Sighted]:
        """Each tensor once, at the first point where it has these values."""
        sighted: list[Sighted] = []
        known: dict[int, tuple[weakref.ref[torch.Tensor], int, Sighted | None]] = {}

        def earlier(tensor: torch.Tensor) -> tuple[bool, Sighted | None]:
            alive, writes, found = known.get(id(tensor), (lambda: None, 0, None))
            is_known = alive() is tensor and writes == dispatch.write_count(tensor)
            return is_known, found if is_known else None

        def visit(point: Point, tensor: torch.Tensor) -> None:
            is_known, first = earlier(tensor)
            if first and point.key[1] == "output" and first.point.key[0].startswith(f"{point.key[0]}."):
                sighted.append(Sighted(point, first.shape, first.sketch, first.eps, is_handed_on=True))
            if is_known or not _is_comparable(tensor):
                return
            is_input, found = point.key[1] == "input", None
            is_given = (is_input and not point.key[0]) or dispatch.storage_id(tensor) in self._held
            if not is_given and (tensor.is_floating_point() or not is_input):
                eps = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0.0
                sighted.append(found := Sighted(point, tensor.shape, sketch(tensor), eps))
            known[id(tensor)] = weakref.ref(tensor), dispatch.write_count(tensor), found

        output = self._run_eager(visit, self._observer)
        for where, node in trees.walk(output, ("output",)):
            if isinstance(node, torch.Tensor) and (found := earlier(node)[1]):
                found.returned = where
        if not sighted:
            raise _NoLayers("no tensor passes between the model's modules")
        return sighted

    def _run_converted(
        self, model: Any, case: Case, conversion: Conversion, capture: Any, call: int
    ) -> Observation:
        observer = Observer(case, conversion.place, gradients=False, module=capture.artifacts[0])
        if (run := observer.last_of(model, [*self._history, call])).error:
            raise _NoLayers(
                f"reading the layers' results raised {type(run.error).__name__}: {run.error}"[:300]
            )
        return run

    def _match_in_graph(self, sighted: list[Sighted], conversion: Conversion, capture: Any) -> bool:
        is_file = self._stages[-1].name == "artifact"
        last = self._stages[-1]
        if not (is_file or last.diagnosis.intermediates or last.gives in ("exported", "torchscript")):
            return False
        if capture is None:
            _require_converted(conversion.convert(capture := conversion.start()))
        seen: intermediates.Seen = []
        if (model := intermediates.showing(capture, seen)) is None:
            if is_file:
                raise _NoLayers("this format does not show what its layers compute. Check its path instead")
            return False
        run = self._run_converted(model, self._reference.case, conversion, capture, self._call)
        eager = self._reference.first_runs[self._call].output
        if is_file:
            returned = outputs.pair(self._reference.case, eager, run.output).nodes
        else:
            places = [key for key, node in eager.items() if torch.is_tensor(node)]
            returned = dict(zip(places, filter(torch.is_tensor, run.output.values()), strict=False))
        names = [name for name, _ in capture.artifacts[0].named_modules()]
        for found in sighted:
            if found.returned and getattr(returned.get(found.returned), "shape", None) == found.shape:
                found.match = returned[found.returned]
        values = [x for x in seen if _is_comparable(x.tensor) and leaves_module(x.made_in, x.read_in)]
        Matcher(sighted, values, names, lambda replace: self._run_replacing(sighted, replace)).match()
        return True

    def _match_by_returning(self, sighted: list[Sighted]) -> None:
        """Converts a model that returns the tensors. That takes longer, and works on every path."""
        case, call = self._reference.case, self._call
        keys = [found.point.key for found in sighted]
        build = case.model
        case = dataclasses.replace(case, model=lambda: points.returning(build(), keys))
        if not self._history:
            calls, call = [case.given_calls()[index] for index in sorted({0, call})], min(call, 1)
            case = dataclasses.replace(case, calls=lambda: copies_of(calls))
        reference = Reference(dataclasses.replace(case, settings=Settings(), compare=None))
        conversion = Conversion(reference, self._path, self._stages)
        _require_converted(model := conversion.convert(capture := conversion.start()))
        run = self._run_converted(model, case, conversion, capture, call)
        tensors = [node for node in run.output.values() if isinstance(node, torch.Tensor)]
        for found, tensor in zip(sighted, tensors, strict=False):
            if tensor.shape == found.shape:
                found.match = tensor

    def _force(self, sighted: list[Sighted]) -> dict[Key, torch.Tensor]:
        """Finds each point's own error. Under a user's tolerance, it returns those beyond rounding."""
        narrow: dict[Key, torch.Tensor] = {}
        errors: dict[Key, torch.Tensor] = {}

        def in_own_dtype(found: Sighted, ours: torch.Tensor) -> torch.Tensor | None:
            if found.match is not None:
                ours, theirs = ours.detach(), found.match.reshape(found.shape)
                found.own_error, narrow[found.point.key] = distance(ours, theirs), sketch(ours)
                if "BatchNorm" in found.point.type and found.own_error > _ROUNDINGS * found.eps:
                    found.is_per_channel = _is_per_channel(ours, theirs)
                if self._observer.case.has_tolerance and found.own_error > EXACT_ULPS * found.eps > 0:
                    errors[found.point.key] = (theirs - ours).nan_to_num_(0, 0, 0)
            return found.match

        def in_float64(found: Sighted, ours: torch.Tensor) -> torch.Tensor | None:
            if found.point.key in narrow:
                found.rounding = distance(sketch(ours), narrow[found.point.key])
            return found.match

        self._run_replacing(sighted, in_own_dtype)
        with contextlib.suppress(float64.NoFloat64), control_flow.plain():
            self._run_replacing(sighted, in_float64, float64.widened(self._observer))
        return errors

    def _share_out(self, sighted: list[Sighted], errors: dict[Key, torch.Tensor], output: Where) -> None:
        """A layer's share is the squared error that the output has when only that layer is off."""
        ours = self._reference.first_runs[self._call].output.get(output)
        if not (isinstance(ours, torch.Tensor) and ours.is_floating_point()):
            return
        parts, kept = dict.fromkeys(errors, 0.0), list[torch.Tensor]()

        def result(replace: Replace, no_grad: bool) -> Any:
            case = dataclasses.replace(self._observer.case, no_grad=no_grad)
            returned = self._run_replacing(sighted, replace, dataclasses.replace(self._observer, case=case))
            return dict(trees.walk(returned, ("output",))).get(output, ours)

        def note(key: Key, slope: torch.Tensor | None) -> None:
            # In the mean, the square of a random projection is the squared length.
            parts[key] += 0 if slope is None else float((slope.double() * errors[key]).sum()) ** 2 / _PROBES

        def watch(found: Sighted, x: torch.Tensor) -> None:
            if found.point.key in errors:
                kept.append(x if x.requires_grad else x.requires_grad_())
                x.register_hook(functools.partial(note, found.point.key))

        def with_error(key: Key, found: Sighted, x: torch.Tensor) -> torch.Tensor | None:
            return x + errors[key] if found.point.key == key else None

        root, generator = result(watch, no_grad=False), torch.Generator().manual_seed(0)
        for _ in range(_PROBES):
            probe = torch.randn(root.shape, generator=generator).to(root)
            torch.autograd.grad(root, kept, probe, retain_graph=True, allow_unused=True)
        del root, kept[:]
        for key in sorted(parts, key=parts.__getitem__, reverse=True)[:_RUN_ALONE]:
            moved = result(functools.partial(with_error, key), no_grad=True)
            parts[key] = float((moved - ours).nan_to_num(0, 0, 0).double().square().sum())
        for found in sighted if 0 < (total := sum(parts.values())) < math.inf else ():
            found.share = parts[found.point.key] / total if found.point.key in parts else None


def _require_converted(model: Any) -> None:
    if isinstance(model, Result):
        raise _NoLayers(
            f"the model does not convert once it returns its layers' results ({model.detail[:200]})"
        )


def _is_comparable(tensor: torch.Tensor) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.layout == torch.strided and not tensor.is_nested
    return (
        is_dense and tensor.is_cpu and tensor.numel() > 0 and not (tensor.is_complex() or tensor.is_quantized)
    )


def _is_per_channel(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    x, gap = (t.double().transpose(0, 1).flatten(1) for t in (ours, theirs - ours))
    x, rest = x - x.mean(1, keepdim=True), gap - gap.mean(1, keepdim=True)
    slope = ((x * rest).sum(1, keepdim=True) / (x * x).sum(1, keepdim=True)).nan_to_num_(0, 0, 0)
    return bool((rest - slope * x).norm() < gap.norm() / 4)


def _rows(sighted: Sequence[Sighted]) -> Iterator[Layer]:
    worst = max((found.own_error or 0.0 for found in sighted), default=0.0)
    unseen: list[Point] = []
    has_wrong = False
    for found in sighted:
        if found.is_handed_on and (found.own_error or 0) <= EXACT_ULPS * found.eps:
            continue
        if (own := found.own_error) is None or found.match is None:
            unseen += [found.point] * (found.point.key[1] == "output")
            continue
        error = distance(found.sketch, sketch(found.match))
        limit = _ROUNDINGS * max(found.rounding, found.eps)
        # What is barely above rounding did not cause an error that is many times larger.
        is_wrong = own > limit and (own > _CLEARLY * limit or own * _CLEARLY > worst)
        inherits = has_wrong and error > limit
        standing = Standing.WRONG if is_wrong else Standing.INHERITS if inherits else Standing.AGREES
        span = [*unseen, found.point]
        point = found.point if found.is_per_channel or not is_wrong else span[0]
        merged = dict.fromkeys(other.maker for other in span if other.maker != point.maker)
        before = point.key[0] if point.key[1] == "input" else None
        error = error if has_wrong else max(error, own)
        errors = [value if math.isfinite(value) else None for value in (error, own)]
        yield Layer(
            point.maker,
            point.type,
            point.source,
            standing,
            errors[0],
            errors[1],
            before,
            tuple(merged),
            found.share,
        )
        unseen, has_wrong = [], has_wrong or is_wrong
