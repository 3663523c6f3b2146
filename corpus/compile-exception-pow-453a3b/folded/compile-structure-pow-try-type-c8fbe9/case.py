import operator
import torch


class Model(torch.nn.Module):
    def forward(self, x, n: float):
        try:
            a = operator.pow(-6, n)
        except Exception as error:
            a = type(error).__name__
        return (a, x + 1)


def get_calls():
    return [((torch.randn(2), 1.0), {}), ((torch.randn(2), 2.0), {})]


if __name__ == "__main__":

    def run(model):
        for call in [0, 1]:
            torch.manual_seed(1)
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
