import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.div(x, 0.5, rounding_mode="floor")


def get_inputs():
    return [torch.tensor(1.0)]


if __name__ == "__main__":
    import io

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load

    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    torchscript_model = torch.jit.trace(model, args, check_trace=False)
    file = io.BytesIO()
    torch.jit.save(torchscript_model, file)
    data = file.getvalue()
    torchscript_model = torch.jit.load(io.BytesIO(data))
    actual = torchscript_model(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
