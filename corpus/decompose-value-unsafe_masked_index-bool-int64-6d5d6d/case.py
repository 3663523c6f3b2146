import torch


class Model(torch.nn.Module):
    def forward(self, x, mask, z, w):
        return torch.ops.aten._unsafe_masked_index(x, mask, [z, w], False)


def get_inputs():
    return [
        torch.randn(5, 5),
        torch.rand(2, 2) > 0.5,
        torch.randint(1, 4, (2, 1)),
        torch.tensor([[-4, -4]]),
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
    print("decompose:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
