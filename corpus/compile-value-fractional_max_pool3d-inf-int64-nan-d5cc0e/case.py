import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.ops.aten.fractional_max_pool3d(x, [2, 2, 2], [2, 3, 2], y)


def get_inputs():
    return [
        torch.tensor(
            [1, float("nan"), float("inf"), -float("inf"), -2]
        )[torch.randint(5, (2, 3, 5, 5, 5))],
        torch.randn(2, 3, 3),
    ]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
