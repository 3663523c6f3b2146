import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = torch.mul(y, x)
        return torch.sub(a, torch.amax(a, [-1], True))


def get_inputs():
    return [torch.randn(3), torch.randn(1, dtype=torch.float64)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compiled:", actual)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
