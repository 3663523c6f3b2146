import torch

COMPILER_SETTINGS = {"torch._inductor.config.enable_linear_binary_folding": True}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2))
        self.register_buffer("state2", torch.randn(2))
        self.register_buffer("state3", torch.randn(2, 2))
        self.register_buffer("state4", torch.randn(2))

    def forward(self, x, y):
        a = torch.mul(torch.addmm(self.state4, y, self.state3), -0.35)
        return (torch.mul(torch.addmm(self.state2, x, self.state), 2.0), a)


def get_inputs():
    return [torch.randn(2, 2), torch.randn(2, 2)]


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
    torch._inductor.config.enable_linear_binary_folding = True
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:freezing=true:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
