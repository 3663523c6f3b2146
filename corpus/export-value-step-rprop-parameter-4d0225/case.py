import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2))
        self.weight2 = torch.nn.Parameter(torch.randn(2))
        self.layer = torch.optim.Rprop([self.weight, self.weight2])

    def forward(self, x):
        self.weight.grad = x
        self.layer.step()
        return self.weight


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
