"""Buries a known bug among unrelated statements, for the reducer to dig out."""

from __future__ import annotations

import ast
import random

# Each takes and gives 3 x 3 floats.
_FILLERS = (
    "{new} = torch.tanh({a}) + {b}",
    "{new} = {a} * 0.5 - {b}",
    "{new} = torch.softmax({a} @ {b}, -1)",
    "{new} = torch.where({a} > 0, {a}, {b})",
    "{new} = torch.cat([{a}, {b}])[1:4]",
    "{new} = {a}.t().contiguous().clamp(-1.0, 1.0)",
    "{new} = {a}.clone().add_({b})",
    "{new} = {a} / ({b}.abs().sum(0, keepdim=True) + 1)",
    "{new} = self.mix({a})",
    "{new} = self.squash({a})",
)


def bury(source: str, count: int = 40, seed: int = 0) -> str:
    """The case with `count` statements woven into `forward`, on an input and layers of their own."""
    chance, tree = random.Random(seed), ast.parse(source)
    model = next(s for s in tree.body if isinstance(s, ast.ClassDef) and s.name == "Model")
    if not any(getattr(member, "name", "") == "__init__" for member in model.body):
        model.body.insert(0, ast.parse("def __init__(self): super().__init__()").body[0])
    functions = {f.name: f for f in [*tree.body, *model.body] if isinstance(f, ast.FunctionDef)}
    layers = "self.mix = torch.nn.Linear(3, 3); self.squash = torch.nn.LayerNorm(3)"
    functions["__init__"].body[1:1] = ast.parse(layers).body
    names, unread, fillers = ["noise"], {"noise": None}, []
    for index in range(count):
        a, b, template = chance.choice(names[-3:]), chance.choice(names), chance.choice(_FILLERS)
        fillers += ast.parse(template.format(new=f"t{index}", a=a, b=b)).body
        unread = {name: None for name in [*unread, f"t{index}"] if name != a}
        names.append(f"t{index}")
    forward = functions["forward"]
    *own, last = forward.body
    order = [own] * len(own) + [fillers] * count
    chance.shuffle(order)
    inputs = functions["get_inputs"].body[-1]
    assert isinstance(last, ast.Return) and isinstance(inputs, ast.Return) and last.value and inputs.value
    result = ast.parse(f"return {', '.join(unread)}, {ast.unparse(last.value)}").body
    forward.body = [*(queue.pop(0) for queue in order), *result]
    forward.args.args.insert(1, ast.arg("noise"))
    inputs.value = ast.parse(f"[torch.randn(3, 3), {ast.unparse(inputs.value)[1:]}", mode="eval").body
    return ast.unparse(tree) + "\n"
