import collections
import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = {"b": 1}
        b = (collections.OrderedDict({2: 1}).setdefault("c", default=a),)
        return (b, dict({2: x + y}))


def get_inputs():
    x, y = (torch.randn(2), torch.randn(2))
    return [x, y]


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
