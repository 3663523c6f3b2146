import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.split_with_sizes(torch.cat([x, y], 1), [5, 5], 1)


def get_inputs():
    return [torch.randn(2, 5, dtype=torch.float64), torch.randn(2, 5)]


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
