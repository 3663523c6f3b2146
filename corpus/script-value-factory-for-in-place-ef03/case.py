import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = torch.zeros((2, 2, 2))
        for i in range(2, -1, -1):
            x.add_(a)
            x, a = (a, x)
        return a


def get_inputs():
    return [torch.randn(2, 2, 2)]


if __name__ == "__main__":

    def run(model):
        for _ in range(3):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    eager = Model().eval()
    model = Model().eval()
    model = torch.jit.script(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
