import collections
import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return (x + 1, y.setdefault("ABb", default="b"))


def get_inputs():
    x = torch.randn(2)
    return [x, collections.OrderedDict({"b": -2, 2: 4, "a": -1})]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compiled:", actual)
    assert repr(actual) == repr(expected)
