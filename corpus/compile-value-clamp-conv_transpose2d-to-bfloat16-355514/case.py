import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2, 2, 2, dtype=torch.bfloat16))

    def forward(self, x):
        a = torch.conv_transpose2d(x, self.state)
        b = torch.clamp_max(torch.clamp_min(a.to(torch.int64), -0.7), 2.0)
        return b.to(torch.bfloat16)


def get_inputs():
    return [torch.randn(1, 2, 2, 2, dtype=torch.bfloat16)]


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
