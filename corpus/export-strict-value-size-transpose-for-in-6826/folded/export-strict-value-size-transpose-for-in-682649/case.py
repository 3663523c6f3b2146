import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = x + 2
        a.transpose_(-1, -2)
        for i in range(a.size(0)):
            a.add_(y)
        return a


def get_inputs():
    return [torch.randn(1, 2), torch.randn(1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export-strict:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
