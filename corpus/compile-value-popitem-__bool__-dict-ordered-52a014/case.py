import collections
import torch


class Item:
    def __bool__(self):
        return False


class Model(torch.nn.Module):
    def forward(self, x, y):
        return collections.OrderedDict({2: x + y, 1: 4}).popitem(Item())


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)[0]
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)[0]
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
