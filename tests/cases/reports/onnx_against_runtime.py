import numpy as np
import onnxruntime as ort
import torch
import torch.nn as nn


class Downsample(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(3, channels, 3, padding=1)
        self.pool = nn.AvgPool2d(2, divisor_override=3)

    def forward(self, image):
        return self.pool(torch.relu(self.conv(image))) + 1


model = Downsample(4).eval()
dummy = torch.rand(1, 3, 16, 16)
program = torch.onnx.export(model, (dummy,), input_names=["image"], opset_version=18, dynamo=True)

session = ort.InferenceSession(program.model_proto.SerializeToString(), providers=["CPUExecutionProvider"])
image = np.random.rand(1, 3, 16, 16).astype(np.float32)
(got,) = session.run(None, {"image": image})
with torch.no_grad():
    np.testing.assert_allclose(got, model(torch.from_numpy(image)).numpy(), rtol=1e-3, atol=1e-5)
