import torch


class Model(torch.nn.Module):
    def forward(self, x, key, value, w):
        return torch.nn.functional.scaled_dot_product_attention(x, key, value, attn_mask=w)


def get_inputs():
    return [
        torch.randn(1, 2, 2, 2),
        torch.randn(1, 2, 2, 2),
        torch.randn(1, 2, 2, 2),
        torch.tensor([[True], [False]]),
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
    actual = onnx_model(*args)[-1]
    print("eager:", expected)
    print("onnx:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
