import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.split_with_sizes(torch.cat([x, y]), [1, 2])


def get_inputs():
    return [torch.randn(1), torch.tensor([1, 2])]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
