import torch


class Model(torch.nn.Module):
    def forward(self, x):
        x.expand([2, 2, 2, -1, -1]).fill_(7)
        return x


def get_inputs():
    return [torch.randn(2, 2)]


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
