import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = iter([0, 1.0, 1, 0, 1.0])
        b = (frozenset().intersection(range(-4), a, range(-4)), a)
        return (frozenset().difference(frozenset(), x), b)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[1][1])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[1][1])
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
