"""Says what a check has tried: the sizes, the ranges of values, and the gradients."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import torch

from torchtrip.oracles.gate.values import has_plain_values, widened
from torchtrip.oracles.gate.watching import is_integer
from torchtrip.oracles.types.mismatch import Where


def inputs(calls: Sequence[Mapping[Where, torch.Tensor]]) -> Iterator[str]:
    """A line for each argument. One that holds many tensors, as a cache does, has the sizes of its first."""
    for name in dict.fromkeys(key[0] for call in calls for key in call):
        held = [own for call in calls if (own := [x for key, x in call.items() if key[0] == name])]
        shapes = [own[0].shape for own in held if own[0].dim() == held[0][0].dim()]
        sizes = ", ".join(_span(min(dim), max(dim)) for dim in zip(*shapes, strict=True))
        yield f"{name} of size [{sizes}]{_values(x for own in held for x in own)}"


def _values(tensors: Iterable[torch.Tensor]) -> str:
    plain = [x.detach() for x in tensors if has_plain_values(x) and type(x) is torch.Tensor]
    if not plain:
        return ""
    ends = [(torch.view_as_real(x.resolve_conj()) if x.is_complex() else widened(x)).aminmax() for x in plain]
    least, most = min(low.item() for low, _ in ends), max(high.item() for _, high in ends)
    if is_integer(plain[0]) or plain[0].dtype == torch.bool:
        return f", values {_span(int(least), int(most))}"
    smallest = min(max(-low.item(), high.item()) for low, high in ends if low or high) if least or most else 0
    tiny = f", and all within {smallest:.1g} of zero" if 0 < smallest < max(-least, most) / 100 else ""
    return f", values {least:.3g} to {most:.3g}{tiny}"


def _span(least: int, most: int) -> str:
    return str(least) if least == most else f"{least} to {most}"


def gradients(places: Collection[Where]) -> str:
    counts = {kind: sum(place[1] == kind for place in places) for kind in ("input", "parameter")}
    parts = [f"{count} {kind}{'s' if count > 1 else ''}" for kind, count in counts.items() if count]
    return f"the gradients of {' and '.join(parts)}" if parts else "no gradients"
