import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(2, 2, 1)

    def forward(self, x, y):
        x[1::2].add_(y)
        return self.conv(x)


def get_inputs():
    return [torch.randn(2, 2, 1), torch.randn(1, 1, 1)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.trace = torch.jit._trace.trace
        torch.jit.optimize_for_inference = torch.jit._freeze.optimize_for_inference
    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.jit.trace(model, args, check_trace=False)
    model = torch.jit.optimize_for_inference(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("trace+optimize:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
