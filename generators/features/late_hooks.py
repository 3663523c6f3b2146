"""Hooks that are added and removed between calls."""

from __future__ import annotations

from torchtrip.generators.base.journal import require
from torchtrip.generators.emit.snippets import family
from torchtrip.generators.program.scope import Scope

_HOOK = """register_{forward_hook(lambda module, args, output: output * $float)
        |forward_pre_hook(lambda module, args: args[0] + $float)
        |full_backward_hook(lambda module, grads, _: (grads[0] * $float,))
        |full_backward_pre_hook(lambda module, grads: (grads[0] * $float,))}"""
# Dynamo watches a module's hooks where it is told to, or where it has met some.
_WATCHED = (
    "",
    '#top\n    COMPILER_SETTINGS = {"torch._dynamo.config.skip_nnmodule_hook_guards": False}',
    f"#init\n    self.$unit.{_HOOK}",
)


def _late_hook(scope: Scope) -> str:
    require(scope.program.features.count("changing-hooks") == 1)
    # A handle has a serial number, which would differ between two runs of eager. So only its method is kept.
    return f"""
    #init
    self.$unit = torch.nn.PReLU()
    self.$gain = torch.nn.Parameter(torch.tensor($float))
    self.$remove = None
    {scope.chooser.pick(_WATCHED)}
    #before_call
    if index == 1 and model.$remove is None:
        model.$remove = model.$unit.{_HOOK}.remove
    {{|if index == 2 and model.$remove: model.$remove()}}
    #forward
    $y = self.$unit(($op($x) * self.$gain).float())
    """


family(
    "changing-hooks",
    0.035,
    "Forward and backward hooks that are added to a module, and removed, between calls.",
    _late_hook,
    only="compile",
    nests=False,
)
