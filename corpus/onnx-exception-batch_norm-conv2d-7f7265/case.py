import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2, 2, 2))
        self.register_buffer("state2", torch.randn(2))
        self.register_buffer("state3", torch.randn(1, 2, 1, 1))
        self.register_buffer("state4", torch.randn(2))
        self.register_buffer("state5", torch.randn(2))

    def forward(self, x):
        a = torch.conv2d(x, self.state)
        return torch.batch_norm(
            a, self.state2, self.state3, self.state4, self.state5, False, 0.1, 1e-05, False
        )


def get_inputs():
    return [torch.randn(2, 2, 2, 2)]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = onnx_model(*args)[-1]
    print("eager:", expected)
    print("converted:", actual)
