import torch


class Model(torch.nn.Module):
    def forward(self):
        return torch.cumsum(torch.full([4, 6], 2.0, dtype=torch.int64), 1)


def get_inputs():
    return []


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
