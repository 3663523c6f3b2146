import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = y.permute([0, 2, 1, 3]).transpose(-2, -1)
        b = x.permute([0, 2, 1, 3]).matmul(a).div(2.0)
        c = torch.full([], float("-inf"))
        d = b.masked_fill(w.eq(0).view([2, 1, 1, 2]).expand_as(b), c)
        return torch.softmax(d, dim=-1).matmul(z.permute([0, 2, 1, 3]))


def get_inputs():
    return [
        torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2)
    ]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
