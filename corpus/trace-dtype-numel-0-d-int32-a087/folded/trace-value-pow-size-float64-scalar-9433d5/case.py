import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x.size(-1) ** 0.5


def get_inputs():
    return [torch.randn(2, dtype=torch.float64)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace:", actual)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
