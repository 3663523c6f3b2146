"""After `pip install .` in this folder: `torchtrip check model.py --paths fx,fx:fuse=true+export`."""

from torchtrip import Aspect, Rule, Stage

CONTROL_FLOW = Rule(
    "fx-control-flow",
    "symbolic tracing cannot follow Python code that depends on an input",
    r"TraceError: (symbolically traced variables cannot be used|Proxy object cannot be iterated)",
)
TRAINING = Rule("fx-fuse-training", "batch norms are folded only in eval mode")


def code(capture):
    """These lines are run to test the stage, and are pasted into its reproducers."""
    if not capture.options.get("fuse"):
        return "model = torch.fx.symbolic_trace(model)"
    if capture.case.training:
        raise TRAINING.refusal()
    return "from torch.fx.experimental.optimization import fuse\nmodel = fuse(model)"


def graph(module):
    from tabulate import tabulate

    return tabulate([node.op, node.name, node.target, node.args] for node in module.graph.nodes)


STAGE = Stage(
    "fx",
    takes="module",
    gives="module",  # so that any path can follow it, as in fx+script
    code=code,
    options={"fuse": bool},
    rules=[CONTROL_FLOW, TRAINING],
    loses=[Aspect.ATTRIBUTES],
    graph=graph,
    packages=["tabulate"],
    tags=["static"],
)
