import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(3, 2, 4, 4))

    def forward(self, x):
        a = torch.conv_transpose2d(x, self.state)
        return torch.div(a, torch.add(torch.exp(torch.neg(a)), 1))


def get_inputs():
    return [torch.randn((5, 3, 4, 5)) * 8]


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
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0, equal_nan=True)
