import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.randn(1, 1, 1))

    def forward(self, x, y):
        self.state = self.state.index_add(2, x, y)
        return x


def get_inputs():
    return [torch.tensor([0]), torch.randn(1, 1, 1)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        args = get_inputs()
        output = model(*args)
        return {name: buffer for name, buffer in model.named_buffers() if name in kept}

    torch.manual_seed(0)
    eager = Model().eval()
    torch.manual_seed(0)
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=True)
    model = model.module()
    kept = dict(model.named_buffers())
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export-strict:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
