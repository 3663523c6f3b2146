import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight16", torch.randint(-9, 10, (4, 2, 1, 1)))

    def forward(self, x10, bias):
        return torch.convolution(x10, self.weight16, bias, [2, 2], [0, 0], [1, 2], False, [0, 0], 1)


def get_inputs():
    return [torch.randint(-9, 10, (1, 2, 6, 3)), torch.tensor([1, 1, 1, 0])]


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
