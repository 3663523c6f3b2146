import itertools
import torch


class Model(torch.nn.Module):
    def forward(self):
        a = list(zip(range(7), itertools.count(False)))
        return (a, list(zip(range(7), itertools.count(1, step=2.0))))


def get_inputs():
    return []


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    assert repr(actual) == repr(expected)
