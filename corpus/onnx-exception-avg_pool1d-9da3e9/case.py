import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = torch.nn.functional.avg_pool1d(x, [2], padding=[1], ceil_mode=True)
        b = torch.nn.functional.avg_pool1d(y, [4], stride=[1], padding=[2])
        return (b, a)


def get_inputs():
    return [torch.randn(1, 1, 37, dtype=torch.float16), torch.randn(1, 19)]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = onnx_model(*args)[-2:]
    print("eager:", expected)
    print("converted:", actual)
