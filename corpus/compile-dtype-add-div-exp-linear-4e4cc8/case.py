import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2, dtype=torch.bfloat16))

    def forward(self, x):
        a = torch.nn.functional.linear(x, self.state).to(torch.float32)
        b = torch.div(a, torch.add(torch.exp(torch.neg(a)), 1))
        return b.to(torch.float16)


def get_inputs():
    return [torch.randn(2, 2, dtype=torch.bfloat16)]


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
