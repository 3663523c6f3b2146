import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.nn.functional.multi_margin_loss(x, y)


def get_inputs():
    return [torch.full((2, 4), float("-inf")), torch.tensor([1, 2])]


if __name__ == "__main__":

    def run(model):
        return model(*get_inputs())

    eager = Model().eval()
    model = Model().eval()
    args = tuple(get_inputs())
    model = torch.export.export(model, args, strict=False)
    model = model.run_decompositions()
    model = model.module()
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("export+decompose:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
