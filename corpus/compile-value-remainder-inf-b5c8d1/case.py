import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.remainder(2.0, x)


def get_inputs():
    return [torch.full((7,), float("inf"))]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
