import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = y.permute([0, 2, 1, 3]).transpose(-2, -1)
        b = x.permute([0, 2, 1, 3]).div(2.0).matmul(a)
        c = torch.full([], float("-inf"))
        d = b.masked_fill(w.eq(0).view([2, 1, 1, 2]).expand_as(b), c)
        return torch.softmax(d, dim=-1).matmul(z.permute([0, 2, 1, 3]))


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2)
    ]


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
