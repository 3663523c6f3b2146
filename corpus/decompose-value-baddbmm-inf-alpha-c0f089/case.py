import torch


class Model(torch.nn.Module):
    def forward(self, x, batch1, batch2):
        return torch.baddbmm(x, batch1, batch2, alpha=0.0)


def get_inputs():
    return [torch.randn(1, 5, 19), torch.randn(1, 5, 5), torch.full((1, 5, 19), float("inf"))]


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
