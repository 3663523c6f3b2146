"""Finds the first layer at which a converted model parts from eager.

The converted model's tensors are matched to those that pass between eager's modules. Then eager runs again,
and is handed the converted model's tensor at each of those points. What differs at the next point is the
doing of the code between the two, and is not inherited.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchtrip.oracles.compare import sensitivity
from torchtrip.oracles.compare.differences import same
from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.compat import control_flow, dispatch
from torchtrip.oracles.eager import trees
from torchtrip.oracles.eager.case import Case, copies_of
from torchtrip.oracles.eager.observe import REPEATS, Observation, Observer
from torchtrip.oracles.gate import intermediates, outputs, points
from torchtrip.oracles.gate.points import Key, Point
from torchtrip.oracles.run.conversion import Conversion
from torchtrip.oracles.types.capture import Capture
from torchtrip.oracles.types.layers import Layer, Standing, first_wrong
from torchtrip.oracles.types.mismatch import Where
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.settings import Settings
from torchtrip.oracles.types.stage import Intermediate, Stage

_SKETCH = 8192
# A layer is wrong if it is this many times further from eager's than eager's is from float64.
_ROUNDINGS = 16
# Without a name to go by, a tensor that is further off than this is some other tensor.
_NEAR = 0.05
# A tensor belongs to the point that it is this many times closer to.
_CLOSER = 10
# An error does not shrink this many times on its way to the output, so a larger one is a wrong match.
_MOST_DAMPING = 1000


@dataclass
class _Sighted:
    """A point, and what is known of it."""

    point: Point
    shape: torch.Size
    sketch: torch.Tensor
    eps: float
    # Where the model returns it.
    returned: Where | None = None
    # The converted model's tensor.
    match: torch.Tensor | None = None
    error: float = 0.0
    own_error: float | None = None
    rounding: float = 0.0
    # Whether a scale and a shift of each channel explain the error, as they do for a wrong batch norm.
    is_per_channel: bool = False


def with_layers(
    reference: Reference, path: str, stages: Sequence[Stage], result: Result, capture: Capture | None
) -> Result:
    """The finding with its layers, the first wrong one as its module. `capture` saves converting again."""
    assert result.mismatch and result.mismatch.call is not None
    layers: tuple[Layer, ...] = ()
    try:
        layers = _Search(reference.for_path(path, stages), path, stages).layers(result.mismatch.call, capture)
        reason = "none is wrong once its results are read, so the fault may be in a fusion of several"
    except _NoLayers as error:
        reason = str(error)
    except Exception as error:
        # The finding stands, whatever becomes of the search for its place.
        reason = f"the search raised {type(error).__name__}: {error}"[:300]
    if (first := first_wrong(layers)) is None:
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

    def layers(self, call: int, capture: Any) -> tuple[Layer, ...]:
        if any(stage.running.replaces_eager for stage in self._stages):
            raise _NoLayers("the quantized model has other layers than the one given")
        self._call, self._history = call, self._reference.history((call + 1) * REPEATS - 1)
        sighted = self._sight()
        conversion = Conversion(self._reference, self._path, self._stages)
        with conversion.settings():
            if not self._match_in_graph(sighted, conversion, None if self._history else capture):
                self._match_by_returning(sighted)
        matched = {found.point.key: found for found in sighted if found.match is not None}
        self._force(matched)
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

    def _sight(self) -> list[_Sighted]:
        """Each tensor once, at the first point where it has these values."""
        sighted: list[_Sighted] = []
        known: dict[int, tuple[weakref.ref[torch.Tensor], int, _Sighted | None]] = {}

        def earlier(tensor: torch.Tensor) -> tuple[bool, _Sighted | None]:
            alive, writes, found = known.get(id(tensor), (lambda: None, 0, None))
            is_known = alive() is tensor and writes == dispatch.write_count(tensor)
            return is_known, found if is_known else None

        def visit(point: Point, tensor: torch.Tensor) -> None:
            if earlier(tensor)[0] or not _is_comparable(tensor):
                return
            is_input, found = point.key[1] == "input", None
            is_given = (is_input and not point.key[0]) or dispatch.storage_id(tensor) in self._held
            if not is_given and (tensor.is_floating_point() or not is_input):
                eps = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0.0
                sighted.append(found := _Sighted(point, tensor.shape, _sketch(tensor), eps))
            known[id(tensor)] = weakref.ref(tensor), dispatch.write_count(tensor), found

        output = self._run_eager(visit, self._observer)
        for where, node in trees.walk(output, ("output",)):
            if isinstance(node, torch.Tensor) and (found := earlier(node)[1]):
                found.returned = where
        if not sighted:
            raise _NoLayers("no tensor passes between the model's modules")
        return sighted

    def _run_converted(self, model: Any, conversion: Conversion, capture: Any, call: int) -> Observation:
        observer = Observer(capture.case, conversion.place, gradients=False, module=capture.artifacts[0])
        if (run := observer.last_of(model, [*self._history, call])).error:
            raise _NoLayers(
                f"reading the layers' results raised {type(run.error).__name__}: {run.error}"[:300]
            )
        return run

    def _match_in_graph(self, sighted: list[_Sighted], conversion: Conversion, capture: Any) -> bool:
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
        run = self._run_converted(model, conversion, capture, self._call)
        eager = self._reference.first_runs[self._call].output
        if is_file:
            returned = outputs.pair(self._reference.case, eager, run.output).nodes
        else:
            places = [key for key, node in eager.items() if torch.is_tensor(node)]
            returned = dict(zip(places, filter(torch.is_tensor, run.output.values()), strict=False))
        names = [name for name, _ in capture.artifacts[0].named_modules()]
        _match(sighted, [value for value in seen if _is_comparable(value.tensor)], returned, names)
        return True

    def _match_by_returning(self, sighted: list[_Sighted]) -> None:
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
        run = self._run_converted(model, conversion, capture, call)
        tensors = [node for node in run.output.values() if isinstance(node, torch.Tensor)]
        for found, tensor in zip(sighted, tensors, strict=False):
            if tensor.shape == found.shape:
                found.match, found.error = tensor, _distance(found.sketch, _sketch(tensor))

    def _force(self, matched: Mapping[Key, _Sighted]) -> None:
        narrow: dict[Key, torch.Tensor] = {}

        def forcing(note: Callable[[_Sighted, torch.Tensor, torch.Tensor], None]) -> Callable[..., None]:
            def visit(point: Point, tensor: torch.Tensor) -> None:
                if (
                    (found := matched.get(point.key))
                    and found.match is not None
                    and tensor.shape == found.shape
                ):
                    note(found, tensor.detach(), theirs := found.match.reshape(found.shape))
                    overlaps = any(
                        n > 1 and not s for n, s in zip(tensor.shape, tensor.stride(), strict=True)
                    )
                    if not (overlaps or dispatch.storage_id(tensor) in self._held):
                        tensor.data.copy_(theirs)

            return visit

        def in_own_dtype(found: _Sighted, ours: torch.Tensor, theirs: torch.Tensor) -> None:
            found.own_error, narrow[found.point.key] = _distance(ours, theirs), _sketch(ours)
            if "BatchNorm" in found.point.type and found.own_error > _ROUNDINGS * found.eps:
                found.is_per_channel = _is_per_channel(ours, theirs)

        def in_float64(found: _Sighted, ours: torch.Tensor, theirs: torch.Tensor) -> None:
            if found.point.key in narrow:
                found.rounding = _distance(_sketch(ours), narrow[found.point.key])

        self._run_eager(forcing(in_own_dtype), self._observer)
        wide: Case = sensitivity.widened(self._observer.case)
        with contextlib.suppress(sensitivity.NoFloat64), control_flow.plain():
            observer = dataclasses.replace(self._observer, case=wide, around=sensitivity.default_float64)
            self._run_eager(forcing(in_float64), observer)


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


def _sketch(tensor: torch.Tensor) -> torch.Tensor:
    # The step is odd, so that it does not keep to one column.
    return tensor.detach().flatten()[:: tensor.numel() // _SKETCH | 1].to(torch.float64, copy=True)


def _distances(expected: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Relative to the size of `expected`: in norm, or in the largest element if that is more."""
    # Masked scores are the same on both sides, and would drown all the rest.
    size = expected.masked_fill(~(expected.abs() < 1e9) & same(expected, rows).any(0), 0).nan_to_num_(0, 0, 0)
    gaps = (rows - expected).abs_().masked_fill_(same(expected, rows), 0).nan_to_num_(math.inf, math.inf)
    found = torch.maximum(gaps.norm(dim=1) / size.norm(), gaps.amax(1) / size.abs().max())
    return found.nan_to_num_(math.inf, math.inf).masked_fill_(gaps.amax(1) == 0, 0)


def _distance(expected: torch.Tensor, actual: torch.Tensor) -> float:
    dtype = torch.float32 if expected.dtype == torch.float32 else torch.float64
    return float(_distances(expected.flatten().to(dtype), actual.flatten().to(dtype)[None]))


def _is_per_channel(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    x, gap = (t.double().transpose(0, 1).flatten(1) for t in (ours, theirs - ours))
    x, rest = x - x.mean(1, keepdim=True), gap - gap.mean(1, keepdim=True)
    slope = ((x * rest).sum(1, keepdim=True) / (x * x).sum(1, keepdim=True)).nan_to_num_(0, 0, 0)
    return bool((rest - slope * x).norm() < gap.norm() / 4)


def _resolver(names: Sequence[str]) -> Callable[[str], str | None]:
    """From a converter's name for a module to eager's. Either side may have wrapped the model."""
    endings: dict[str, str | None] = {}
    for name in filter(None, names):
        parts = name.split(".")
        for ending in (".".join(parts[start:]) for start in range(1, len(parts))):
            endings[ending] = None if ending in endings else name
    endings.update({name: name for name in names if name})

    def resolve(scope: str) -> str | None:
        parts = scope.split(".")
        # The legacy ONNX exporter repeats the name of a container before that of its item.
        single = [a for a, b in itertools.pairwise([*parts, ""]) if a != b or a.isdigit()]
        tries = (".".join(form[start:]) for start in range(len(parts)) for form in (parts, single))
        return next(filter(None, map(endings.get, tries)), None)

    return resolve


def _is_inside(name: str | None, module: str) -> bool:
    return name is not None and f"{name}.".startswith(f"{module}.")


def _match(
    sighted: list[_Sighted],
    values: list[Intermediate],
    returned: Mapping[Where, Any],
    names: Sequence[str],
) -> None:
    """Names are a hint, since optimizers drop and move them. The values decide."""
    resolve = _resolver(names)
    for found in sighted:
        if found.returned and getattr(returned.get(found.returned), "shape", None) == found.shape:
            found.match = returned[found.returned]
            found.error = _distance(found.sketch, _sketch(found.match))
    final = max((found.error for found in sighted), default=0.0) or math.inf
    for count in {found.shape.numel() for found in sighted}:
        ours = [found for found in sighted if found.shape.numel() == count]
        if not (theirs := [value for value in values if value.tensor.numel() == count]):
            continue
        sketches = torch.stack([_sketch(value.tensor) for value in theirs]).float()
        table = torch.stack([_distances(found.sketch.float(), sketches) for found in ours])
        made = [resolve(value.made_in) for value in theirs]
        read = [list(map(resolve, value.read_in)) for value in theirs]
        for row, found in enumerate(ours):
            module, side = found.point.key[:2]
            if side == "output":
                named = [n for n, name in enumerate(made) if _is_inside(name, module)]
            else:
                named = [
                    n
                    for n, readers in enumerate(read)
                    if not _is_inside(made[n], module) and any(_is_inside(name, module) for name in readers)
                ]
            column = _choose(table, row, named, found.eps) if found.match is None else None
            if column is not None and (error := float(table[row, column])) <= _MOST_DAMPING * final:
                found.match, found.error = theirs[column].tensor, error


def _choose(table: torch.Tensor, row: int, named: list[int], eps: float) -> int | None:
    """`table` has the distance of each point from each tensor."""
    distances = table[row]
    column, rivals = int(distances.argmin()), table
    own = min(named, key=lambda n: float(distances[n]), default=None)
    if own is not None and not distances[column] < min(_NEAR, float(distances[own]) / _CLOSER):
        # A dropped layer leaves the tensor of the point before it, so only later points may claim that.
        column, rivals = own, table[row:]
    elif distances[column] > _NEAR:
        return None
    is_claimed = float(distances[column]) > _CLOSER * float(rivals[:, column].min()) + _ROUNDINGS * eps
    return None if is_claimed else column


def _rows(sighted: Sequence[_Sighted]) -> Iterator[Layer]:
    worst = max((found.own_error or 0.0 for found in sighted), default=0.0)
    unseen: list[Point] = []
    has_wrong = False
    for found in sighted:
        if (own := found.own_error) is None:
            unseen += [found.point] * (found.point.key[1] == "output")
            continue
        limit = _ROUNDINGS * max(found.rounding, found.eps)
        # What is barely above rounding did not cause an error that is many times larger.
        is_wrong = own > limit and (own > _CLOSER * limit or own * _CLOSER > worst)
        inherits = has_wrong and found.error > limit
        standing = Standing.WRONG if is_wrong else Standing.INHERITS if inherits else Standing.AGREES
        span = [*unseen, found.point]
        point = found.point if found.is_per_channel or not is_wrong else span[0]
        merged = dict.fromkeys(other.maker for other in span if other.maker != point.maker)
        before = point.key[0] if point.key[1] == "input" else None
        error = found.error if has_wrong else max(found.error, own)
        errors = [value if math.isfinite(value) else None for value in (error, own)]
        yield Layer(
            point.maker, point.type, point.source, standing, errors[0], errors[1], before, tuple(merged)
        )
        unseen, has_wrong = [], has_wrong or is_wrong
