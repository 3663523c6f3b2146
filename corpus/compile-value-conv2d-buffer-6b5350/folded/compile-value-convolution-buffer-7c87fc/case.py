import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(4, 2, 2, 2))
        self.register_buffer("state2", torch.randn(4))
        self.register_buffer("state3", torch.randn(4, 2, 2, 2))
        self.register_buffer("state4", torch.randn(4))

    def forward(self, x, y):
        a = torch.convolution(x, self.state, self.state2, [2, 2], [1, 1], [1, 2], False, [0, 0], 2)
        b = torch.convolution(y, self.state3, self.state4, [2, 2], [1, 1], [1, 2], False, [0, 0], 2)
        return (a + 2.0, b + -2.5)


def get_inputs():
    return [torch.randn(2, 4, 2, 2), torch.randn(2, 4, 2, 2)]


if __name__ == "__main__":
    import torch._inductor.config

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch._inductor.config.freezing = True
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:freezing=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
