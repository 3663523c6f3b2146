import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return z.addcmul_(y, x, value=-2.75)


def get_inputs():
    return [torch.tensor([1]), torch.tensor([3]), torch.tensor([1])]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    args = tuple(get_inputs())
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
