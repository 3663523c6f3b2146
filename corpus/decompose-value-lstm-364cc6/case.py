import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w, x2, x3, x4, x5, x6, x7):
        return torch.lstm(
            x, [y, z], [w, x2, w, x3, x4, x5, x6, x7], False, 2, 1.0, True, True, False
        )


def get_inputs():
    return [
        torch.randn(3, 1, 1),
        torch.randn(4, 1, 3),
        torch.randn(4, 1, 3),
        torch.randn(12, 1),
        torch.randn(12, 3),
        torch.randn(12, 3),
        torch.randn(12, 6),
        torch.randn(12, 3),
        torch.randn(12, 6),
        torch.randn(12, 3),
    ]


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
