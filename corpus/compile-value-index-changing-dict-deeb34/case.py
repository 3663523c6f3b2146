import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return y * list(x).index("a")


def get_calls():
    return [(({"a": 1, "c": 2}, torch.randn(1)), {}), (({"b": 2, "a": 1}, torch.randn(1)), {})]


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
