import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)
        self.norm = torch.nn.BatchNorm1d(2)

    def forward(self, x):
        a = self.linear(x)
        return (self.norm(a), a)


def get_inputs():
    return [torch.randn(2, 2)]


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
