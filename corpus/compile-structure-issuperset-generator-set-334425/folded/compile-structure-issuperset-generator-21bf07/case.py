import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = (b for b in ["a", "b"])
        return (y.issuperset(a), a, x + 1)


def get_inputs():
    return [torch.randn(2), {4, 1, -1, 2}]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[1])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[1])
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
