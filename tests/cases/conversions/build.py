"""Writes the files that commands.tsv checks, into the working folder."""

import torch
from torch.export import Dim

from shipping import load, onnx


class ConstantLabel(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, int]:
        return x.relu(), -7


model, args = load("two_heads")
onnx(model, args, "two_heads.right.onnx", input_names=["x"], output_names=["logits", "boxes"])
onnx(model.classes, args, "two_heads.wrong.onnx", input_names=["x"], output_names=["logits"])

torch.jit.script(load("label")[0]).save("label.right.pt")
torch.jit.script(ConstantLabel()).save("label.wrong.pt")

model, args = load("dummy_tokens")
onnx(model, args, "dummy_tokens.right.onnx")
model[0].weight.data[2:] = 0
onnx(model, args, "dummy_tokens.wrong.onnx")

model, args = load("zero_example")
onnx(model, args, "zero_example.right.onnx")
model.weight.data.normal_()
onnx(model, args, "zero_example.wrong.onnx")

onnx(*load("long_window"), "long_window.wrong.onnx", input_names=["x"], dynamic_axes={"x": {1: "tokens"}})

for name, most in ("right", 512), ("wrong", 32):
    program = torch.export.export(*load("declared_range"), dynamic_shapes=[{1: Dim("tokens", max=most)}])
    torch.export.save(program, f"declared_range.{name}.pt2")

model, args = load("little_noise")
onnx(model, args, "little_noise.right.onnx")
model.decode.reset_parameters()
onnx(model, args, "little_noise.wrong.onnx")

model, args = load("metric_in_capitals")
model.weight.data += 0.02 * torch.randn(4, 8)
onnx(model, args, "metric_in_capitals.wrong.onnx")
