import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.value = torch.randn(2, 2)
        self.register_buffer("state", torch.randn(2, 2))

    def forward(self, x, y):
        a = x.mm(self.value)
        b = self.state
        self.state = y
        return (a, b)


def get_inputs():
    return [torch.randn(2, 2), torch.randn(2, 2)]


if __name__ == "__main__":

    def run(model):
        for _ in range(2):
            torch.manual_seed(1)
            args = get_inputs()
            output = model(*args)
        return output

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export-strict:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
