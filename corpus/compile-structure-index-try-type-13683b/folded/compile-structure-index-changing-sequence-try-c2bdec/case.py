import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        try:
            a = y.index(False, -1)
        except Exception as error:
            a = type(error).__name__
        return (x + 1, a)


def get_calls():
    x = torch.randn(2)
    return [((x, [3, -1, 1, 0, 0]), {}), ((x, [4097, -1, 1, 0, 0]), {})]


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
    assert repr(actual) == repr(expected)
