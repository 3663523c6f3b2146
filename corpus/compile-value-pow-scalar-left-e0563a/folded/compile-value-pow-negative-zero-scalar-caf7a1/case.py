import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return (-0.0) ** x


def get_inputs():
    return [torch.tensor([-2.0])]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
