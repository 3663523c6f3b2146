import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.hann_window(1)


def get_inputs():
    return []


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = onnx_model(*args)[-1]
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
