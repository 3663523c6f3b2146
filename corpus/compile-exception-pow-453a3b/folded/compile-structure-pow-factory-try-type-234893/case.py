import operator
import torch


class Model(torch.nn.Module):
    def forward(self, n: float):
        try:
            a = operator.pow(n, True)
        except Exception as error:
            a = type(error).__name__
        return (torch.zeros((3,)), a)


def get_calls():
    return [((1.0,), {}), ((-2.0,), {})]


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
