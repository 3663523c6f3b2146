import collections
import torch


class Table(collections.OrderedDict):
    def __setitem__(self, x, y):
        pass


class Model(torch.nn.Module):
    def forward(self, x):
        a = [c for b in Table({2: 1}).items() for c in b]
        return x + sum((c * d for c, d in enumerate(a)))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
