"""Verdicts on correct models that draw random numbers, and on those models with a fault behind the draw."""

from __future__ import annotations

import argparse
import collections
import itertools
import random

from torchtrip.oracles.compare.reference import Reference
from torchtrip.oracles.eager.case import load_case
from torchtrip.oracles.run.judge import judge_source
from torchtrip.oracles.run.path_run import run_path
from torchtrip.oracles.stages.registry import why_unavailable
from torchtrip.oracles.types.result import Result
from torchtrip.oracles.types.stage import Aspect, Stage

PATHS = (
    "compile",
    "compile:backend=aot_eager_decomp_partition",
    "compile:backend=aot_eager",
    "export+decompose",
    "export+onnx",
    "script",
    "trace",
    "xla",
)
DRAWS = (
    "F.dropout(y, 0.1)",
    "F.dropout(y, 0.5)",
    "F.dropout1d(y[:, :, None], 0.3)[:, :, 0]",
    "F.alpha_dropout(y, 0.2, True)",
    "F.rrelu(y, training=True)",
    "F.gumbel_softmax(y)",
    "y + 0.001 * torch.randn_like(y)",
    "y + torch.randn_like(y) * (y / 2).exp()",
    "y * torch.rand_like(y)",
    "y * torch.bernoulli(y.detach().sigmoid())",
    "y * (torch.rand_like(y[:, :1]) > 0.2) / 0.8",
    "y + torch.randint_like(y, 3)",
    "y + torch.empty_like(y).exponential_()",
    "y + torch.empty_like(y).uniform_(-1, 1)",
    "y[torch.randperm(y.size(0), device=y.device)]",
    "y * y.gather(1, torch.multinomial(y.detach().softmax(1), 1))",
)
AFTER = ("y", "y.relu()", "y.tanh()", "F.layer_norm(y, [y.size(1)])", "y.softmax(1)", "y.cumsum(1)")
_MODEL = """\
import torch
import torch.nn.functional as F

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Linear(8, {width}), torch.nn.Linear({width}, 5)

    def forward(self, x):
        y = self.first(x)
        y = {draw}
        return self.last({after})

def get_inputs():
    return [torch.randn({batch}, 8)]

TRAINING = True
"""


def model(number: int, fault: str = "{}") -> str:
    chosen = random.Random(number)
    draw = fault.format(chosen.choice(DRAWS))
    return _MODEL.format(
        draw=draw, after=chosen.choice(AFTER), width=chosen.choice((4, 32)), batch=chosen.choice((2, 16))
    )


def with_fault(number: int) -> Result:
    """The path draws other numbers than eager, and a fifth of its result comes from before the draw."""
    with (
        load_case(model(number)) as case,
        load_case(model(number, "(torch.rand(3), {})[1] * 0.8 - y * 0.2")) as wrong,
    ):
        stage = Stage("planted", "module", "module", apply=lambda *_: wrong.model(), loses={Aspect.RANDOM})
        return run_path(Reference(case), "planted", [stage])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--faults", type=int, default=50)
    arguments = parser.parse_args()
    paths, verdicts = [path for path in PATHS if not why_unavailable(path)], collections.Counter[str]()
    for number, path in zip(range(arguments.models), itertools.cycle(paths)):
        result = judge_source(model(number), path)
        verdicts[f"{result.verdict} {result.rule or ''}"] += 1
        if result.verdict != "pass":
            print(number, path, result.verdict, result.detail[:200], flush=True)
    print("correct:", dict(verdicts))
    print(
        "with a fault:",
        dict(collections.Counter(str(with_fault(n).verdict) for n in range(arguments.faults))),
    )


if __name__ == "__main__":
    main()
