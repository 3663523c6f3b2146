import operator
import torch


def step(x):
    return operator.ixor(x, torch.tensor(3))


class Model(torch.nn.Module):
    def forward(self, x):
        return (step(x), step(x))


def get_calls():
    return [((2,), {}), ((3,), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            args, kwargs = get_calls()[call]
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
