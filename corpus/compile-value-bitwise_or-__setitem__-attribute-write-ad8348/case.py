import collections
import torch


class Table(collections.OrderedDict):
    def __setitem__(self, x, y):
        super().__setitem__(x, y + 5)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Table({2: 1, 1: 3})
        self.relu = torch.nn.ReLU()

    def forward(self, x):
        self.layer = self.layer | {1: 6}
        return self.relu(x)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return getattr(model, 'layer', None)

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
