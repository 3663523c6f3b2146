import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torch.nn.MaxPool3d(2, padding=1, ceil_mode=True)
        self.linear = torch.nn.Linear(3, 3)
        self.pool2 = torch.nn.AdaptiveAvgPool2d(2)

    def forward(self, x, y):
        return (self.linear(self.pool(x)), self.pool2(y))


def get_inputs():
    return [torch.randn(2, 2, 3, 5), torch.randn(5, 2, 2, 3)]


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
    actual = onnx_model(*args)[-2:]
    print("eager:", expected)
    print("converted:", actual)
