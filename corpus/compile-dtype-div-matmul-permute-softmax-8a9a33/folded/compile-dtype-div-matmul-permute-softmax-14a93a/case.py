import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = y.permute(0, 2, 1, 3).transpose(-2, -1)
        b = x.permute(0, 2, 1, 3).matmul(a).div(2.0)
        c = z.permute(0, 2, 1, 3).to(torch.float16)
        return torch.softmax(b, dim=-1).to(torch.float16).matmul(c)


def get_inputs():
    return [torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2)]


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
