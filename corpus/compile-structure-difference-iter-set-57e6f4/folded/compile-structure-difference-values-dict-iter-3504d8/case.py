import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = z.difference([3, 0, 0], range(2), {"c": x + y}.values())
        b = iter([-2, 4, 2, 2, 0])
        return (a, {3, 0}.difference([], range(-2), b), b)


def get_inputs():
    return [torch.randn(2), torch.randn(2), {2, -1}]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[2])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[2])
    print("eager:", expected)
    print("compiled:", actual)
    assert repr(actual) == repr(expected)
