import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x // 1.0


def get_inputs():
    return [torch.tensor([1, 2])]


if __name__ == "__main__":
    import io

    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.save = torch.jit._serialization.save
        torch.jit.load = torch.jit._serialization.load
    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    file = io.BytesIO()
    torch.jit.save(model, file)
    data = file.getvalue()
    model = torch.jit.load(io.BytesIO(data))
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+save:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
