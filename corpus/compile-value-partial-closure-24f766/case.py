import functools
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        def blend(gain=1.0, shift=0):
            return shift
        a = functools.partial(blend, x)
        a.keywords["shift"] = 4
        return a()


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
