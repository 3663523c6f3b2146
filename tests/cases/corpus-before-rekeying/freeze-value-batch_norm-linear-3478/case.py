import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)
        self.norm = torch.nn.BatchNorm1d(2)
        self.norm.running_mean.normal_()

    def forward(self, x):
        return self.norm(self.linear(x))


def get_inputs():
    return [torch.randn(2, 2, 2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    model = torch.jit.script(model)
    model = torch.jit.freeze(model)
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("script+freeze:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
