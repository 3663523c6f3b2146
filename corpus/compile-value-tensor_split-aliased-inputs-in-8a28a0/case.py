import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        x.add_(2.0)
        return y.tensor_split(2)


def get_inputs():
    base = torch.randn(3, 3)
    return [base[:-1], base[1:]]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    torch.manual_seed(1)
    args = tuple(get_inputs())
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
