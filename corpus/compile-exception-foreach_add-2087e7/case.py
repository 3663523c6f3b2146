import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.tensor(1.0))

    def forward(self, x):
        return torch._foreach_add([x], self.state, alpha=5)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    import torch._inductor.config

    torch.set_grad_enabled(False)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    torch._inductor.config.freezing = True
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
