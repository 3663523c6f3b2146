import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.native_group_norm(x, y, z, 0, 2, 1, 1, 2.0)


def get_inputs():
    return [torch.zeros(0, 2), torch.randn(2), torch.randn(2)]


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
