import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.max(x)


def get_inputs():
    return [torch.randint(-9, 0, (16,), dtype=torch.int8)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
