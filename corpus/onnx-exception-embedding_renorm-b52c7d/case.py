import torch


class Model(torch.nn.Module):
    def forward(self, x, indices):
        return torch.ops.aten.embedding_renorm(x, indices, 2.0, 0.0)


def get_inputs():
    return [torch.randn(1, 1), torch.tensor([[0]])]


if __name__ == "__main__":
    import os

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    onnx_model = torch.onnx.export(exported, dynamo=True, verbose=False)
