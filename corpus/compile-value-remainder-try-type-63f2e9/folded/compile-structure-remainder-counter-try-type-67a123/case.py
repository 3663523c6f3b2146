import collections
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        try:
            a = b'ABBA b1' % collections.Counter()
        except Exception as error:
            a = type(error).__name__
        return (x + 1, a)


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
