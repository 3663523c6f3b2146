import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = torch.mul(y, x).to(torch.bfloat16)
        return torch.sub(a, torch.amax(a, [0], True))


def get_inputs():
    return [torch.randn(2, 2), torch.randn(2)]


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
