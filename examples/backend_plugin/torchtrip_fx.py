"""After `pip install .` in this folder: `torchtrip check model.py --paths fx`."""

import torch.fx

from torchtrip import Aspect, Rule, Stage

CONTROL_FLOW = Rule(
    "fx-control-flow",
    "symbolic tracing cannot follow Python code that depends on an input",
    r"TraceError: (symbolically traced variables cannot be used|Proxy object cannot be iterated)",
)

STAGE = Stage(
    name="fx",
    takes="module",
    gives="module",  # so that any path can follow it, as in fx+script
    apply=lambda model, capture: torch.fx.symbolic_trace(model),
    rules=(CONTROL_FLOW,),
    loses=frozenset({Aspect.ATTRIBUTES}),
    code="model = torch.fx.symbolic_trace(model)",
    graph=lambda module: str(module.graph),
)
