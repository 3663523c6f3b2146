import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.prod(x, -2, dtype=torch.int8)


def get_inputs():
    return [torch.randn(2, 2)]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = onnx_model(*args)[-1]
    print("eager:", expected)
    print("converted:", actual)
