import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = x.matmul(y.transpose(-2, -1)).div(2.0).add(w)
        return torch.softmax(a, dim=-1).matmul(z)


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2),
        torch.randn(2, 2, 2, 2),
        torch.randn(2, 2, 2, 2),
        torch.randn(1, 1, 2, 2),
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
