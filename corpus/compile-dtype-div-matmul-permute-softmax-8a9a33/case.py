import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        a = y.permute(0, 2, 1, 3).transpose(-2, -1)
        b = torch.softmax(x.permute(0, 2, 1, 3).div(2.0).matmul(a), dim=-1)
        c = z.permute(0, 2, 1, 3).to(torch.float16)
        return b.to(torch.float16).matmul(c)


def get_inputs():
    return [torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2), torch.randn(2, 2, 2, 2)]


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
