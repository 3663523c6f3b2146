import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = torch.mul(x, y)
        return torch.sub(a, torch.amax(a, [0], True))


def get_inputs():
    return [torch.rand((1, 2, 2, 2)) > 0.3, torch.randn(1)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
