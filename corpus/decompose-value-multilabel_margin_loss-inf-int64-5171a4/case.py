import torch


class Model(torch.nn.Module):
    def forward(self, x, target):
        return torch.nn.functional.multilabel_margin_loss(x, target)


def get_inputs():
    return [torch.full((8,), float("-inf")), torch.randint(1, 4, (8,))]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    exported = exported.run_decompositions()
    runner = exported.module()
    actual = runner(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
