import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2, bias=False)
        self.linear2 = torch.nn.Linear(2, 2, bias=False)
        self.linear2.weight = self.linear.weight
        self.norm = torch.nn.BatchNorm3d(1)

    def forward(self, x):
        return (self.linear2(x), self.norm(self.linear(x)))


def get_inputs():
    return [torch.randn(2, 1, 1, 1, 2)]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script+freeze:", actual)
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0, equal_nan=True)
