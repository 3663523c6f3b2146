"""Makes a language model's next call from its last: one new token, and the cache that it returned."""

from __future__ import annotations

import torch

from torchtrip.oracles.eager.case import Call, CaseError
from torchtrip.oracles.eager.observe import Nodes
from torchtrip.oracles.gate.dimensions import Dimensions
from torchtrip.oracles.gate.watching import is_integer
from torchtrip.oracles.types import names, words
from torchtrip.oracles.types.mismatch import Where


class Generation:
    def __init__(self, dimensions: Dimensions, output: Nodes) -> None:
        """`output` is eager's, on call 0."""
        self._tensors, given = dimensions.tensors, dimensions.example
        returned = {key: x for key, x in output.items() if isinstance(x, torch.Tensor)}
        cache = [key for key in given if names.is_cache(str(key[0]))] or [key for key in given if key[1:]]
        others = {key: words.input_name(key).lower() for key in given if key not in cache}
        # An encoder's inputs stay as they are.
        others = {key: name for key, name in others.items() if name.startswith("decoder_")} or others
        self._masks = [key for key, name in others.items() if "mask" in name and given[key].dim() == 2]
        self._positions = [key for key, name in others.items() if "position" in name]
        rest = [key for key in others if key not in self._masks + self._positions and is_integer(given[key])]
        tokens = sorted(
            (key for key in rest if given[key].dim() == 2), key=lambda key: "input_ids" not in others[key]
        )
        scores = [key for key, x in returned.items() if x.is_floating_point() and x.dim() in (2, 3)]
        if not (cache and tokens and scores):
            raise CaseError(
                "to generate, call 0 must have token ids of [batch, length] and a filled cache, "
                "and the model must return logits and the next cache"
            )
        self._tokens, *self._beside = tokens
        self._logits = next((key for key in scores if key[-1] == "logits"), scores[0])
        by_name = {names.meaning(words.subscripts(key[1:])): key for key in returned if key != self._logits}
        sources = [by_name.get(names.meaning(words.input_name(key))) for key in cache]
        if not all(sources):
            sources = [key for key in returned if key != self._logits]
        if len(sources) != len(cache):
            raise CaseError(
                f"to generate, the model must return its cache. It takes {len(cache)} tensors as one, "
                f"and returns {len(sources)} beside the logits"
            )
        self._sources: dict[Where, Where | None] = dict(zip(cache, sources, strict=True))

    def choice(self, output: Nodes) -> torch.Tensor:
        """The likeliest next token of each sequence."""
        logits = output[self._logits]
        return torch.argmax(logits[:, -1] if logits.dim() == 3 else logits, -1, keepdim=True)

    def parts_from(self, expected: Nodes, actual: Nodes) -> bool:
        return self._logits in actual and not torch.equal(self.choice(expected), self.choice(actual))

    def next_call(self, call: Call, output: Nodes, tokens: torch.Tensor) -> Call:
        """A file need not return the part of a cache that never changes, such as an encoder's."""
        given = self._tensors(call)
        new = {key: output.get(source or (), given[key]) for key, source in self._sources.items()}
        new[self._tokens] = tokens.to(given[self._tokens].dtype)
        new.update({key: given[key][:, -1:] for key in self._beside})
        new.update({key: given[key][..., -1:] + 1 for key in self._positions})
        new.update(
            {key: torch.cat([given[key], torch.ones_like(given[key][:, :1])], 1) for key in self._masks}
        )
        return call.copy({id(given[key]): x.contiguous() for key, x in new.items()})
