import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.native_dropout(x, 0.25, True)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import os

    import executorch.data.bin
    os.environ.setdefault("FLATC_EXECUTABLE", os.path.join(executorch.data.bin.__path__[0], "flatc"))

    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = torch.stack([model(*args)[0] for _ in range(2000)]).double()
    exported = torch.export.export(model, args, strict=False)
    from executorch.exir import to_edge_transform_and_lower
    executorch_model = to_edge_transform_and_lower(exported)
    executorch_model = executorch_model.to_executorch()
    from executorch.runtime import Runtime
    program = Runtime.get().load_program(executorch_model.buffer)
    method = program.load_method("forward")
    actual = torch.stack([method.execute(args)[-2:][0] for _ in range(2000)]).double()
    print("eager:", expected.mean(0), "+-", expected.std(0))
    print("converted:", actual.mean(0), "+-", actual.std(0))
    noise = 0.2 * expected.std(0).max().item()  # six standard errors
    torch.testing.assert_close(actual.mean(0), expected.mean(0), rtol=0, atol=noise)
    torch.testing.assert_close(actual.std(0), expected.std(0), rtol=0, atol=noise)
