import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.renorm(x, 0.5, 2, 2.0)


def get_inputs():
    return [torch.randn(2, 2, 2, dtype=torch.bfloat16)]


if __name__ == "__main__":
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    print("eager:", model(*args))
    exported = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    executorch_model = to_edge_transform_and_lower(exported)
    executorch_model = executorch_model.to_executorch()
