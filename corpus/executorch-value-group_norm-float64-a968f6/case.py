import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.group_norm(x, 2)


def get_inputs():
    return [torch.randn(2, 2, dtype=torch.float64)]


if __name__ == "__main__":
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    executorch_model = to_edge_transform_and_lower(exported)
    executorch_model = executorch_model.to_executorch()
    from executorch.runtime import Runtime
    program = Runtime.get().load_program(executorch_model.buffer)
    method = program.load_method("forward")
    actual = method.execute(args)[-1]
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
