import collections
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = collections.namedtuple("Point", ["rank", "tag"])
        b = iter([0, 0, 1, 0, 1.0])
        return (x + 1, {-1, 4}.union(b, "b", a(0, 4)), b)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[2])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[2])
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
