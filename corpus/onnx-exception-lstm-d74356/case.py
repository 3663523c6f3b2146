import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w, x2, x3, x4, x5, x6):
        return torch.lstm(x, [y, z], [w, x2, x3, x4, x5, x6], False, 2, 0.0, True, False, True)


def get_inputs():
    return [
        torch.randn(1, 2, 2),
        torch.randn(2, 1, 2),
        torch.randn(2, 1, 3),
        torch.randn(12, 2),
        torch.randn(12, 2),
        torch.randn(2, 3),
        torch.randn(12, 2),
        torch.randn(12, 2),
        torch.randn(2, 3),
    ]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = onnx_model(*args)[-3:]
    print("eager:", expected)
    print("converted:", actual)
