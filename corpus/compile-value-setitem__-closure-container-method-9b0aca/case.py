import collections
import types
import torch


class Table(collections.OrderedDict):
    def __setitem__(self, x, y):
        super().__setitem__(x, 1)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = types.SimpleNamespace(state=Table({2: 1, 1: 3}))

    def forward(self, x):
        def update():
            self.layer.state.update([(1, 4)])
            yield
        list(update())
        return (x + 1, list(self.layer.state.items()))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)[1][1][1]
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)[1][1][1]
    print("eager:", expected)
    print("compiled:", actual)
    assert repr(actual) == repr(expected)
