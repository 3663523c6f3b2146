import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.nn.functional.dropout(x, 0.75, True)
        return a


def get_inputs():
    return [torch.randn(19)]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = torch.stack([model(*args) for _ in range(2000)]).double()
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
    actual = torch.stack([onnx_model(*args)[-1] for _ in range(2000)]).double()
    print("eager:", expected.mean(0), "+-", expected.std(0))
    print("converted:", actual.mean(0), "+-", actual.std(0))
    noise = 0.2 * expected.std(0).max().item()  # six standard errors
    torch.testing.assert_close(actual.mean(0), expected.mean(0), rtol=0, atol=noise)
    torch.testing.assert_close(actual.std(0), expected.std(0), rtol=0, atol=noise)
