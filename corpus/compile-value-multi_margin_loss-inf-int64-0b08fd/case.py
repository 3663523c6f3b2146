import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.multi_margin_loss(x, y)


def get_inputs():
    return [torch.full((8,), float("-inf")), torch.tensor([3])]


if __name__ == "__main__":
    model = Model().eval()
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='aot_eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
