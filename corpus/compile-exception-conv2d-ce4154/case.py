import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(2, 2, 1, 1, dtype=torch.float64))

    def forward(self, x):
        return torch.conv2d(x, self.state)


def get_inputs():
    return [torch.randn(2, 2, 2, 2, dtype=torch.float64)]


if __name__ == "__main__":
    import torch._inductor.config

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.freezing = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
