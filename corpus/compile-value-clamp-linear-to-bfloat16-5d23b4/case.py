import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(1, 1))

    def forward(self, x, y):
        a = torch.nn.functional.linear(x, self.state)
        b = torch.clamp_max(torch.clamp_min(a.to(torch.int64), y), 2.0)
        return b.to(torch.bfloat16)


def get_calls():
    return [
        ((torch.randn(1, 2, 1), torch.randn(1)), {}), ((torch.randn(2, 2, 1), torch.randn(1)), {})
    ]


if __name__ == "__main__":
    import torch._inductor.config

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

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
