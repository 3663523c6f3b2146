import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = torch.randn(1, 3)
        self.register_buffer("state", torch.randn(3, 3))

    def forward(self, x):
        return torch.addmm(self.value, x, self.state).shape


def get_inputs():
    return [torch.randn(2, 3)]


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
    torch.testing.assert_close(actual, expected, equal_nan=True)
