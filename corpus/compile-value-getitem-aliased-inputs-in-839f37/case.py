import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        y *= z
        return x[:1]


def get_inputs():
    base = torch.randn(4, 2)
    return [base[1:], base[1:], torch.randn(3, 1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='aot_eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=aot_eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
