import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn((), dtype=torch.float64))

    def forward(self, x):
        return x.mul(self.state)


def get_inputs():
    return [torch.tensor([0])]


if __name__ == "__main__":
    if not hasattr(torch.jit, "script"):  # newer torch has only the private names
        torch.jit.script = torch.jit._script.script
        torch.jit.freeze = torch.jit._freeze.freeze
    def run(model):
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
    torch.testing.assert_close(actual, expected, equal_nan=True)
