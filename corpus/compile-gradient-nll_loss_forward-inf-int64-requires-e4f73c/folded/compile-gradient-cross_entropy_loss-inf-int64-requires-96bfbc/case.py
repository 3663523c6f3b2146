import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z):
        return torch.ops.aten.cross_entropy_loss(z, x, weight=y)


def get_inputs():
    return [
        torch.tensor([[[2]]]),
        torch.tensor([1.0, float("inf"), 1.0]),
        torch.randn(1, 3, 1, 1, requires_grad=True),
    ]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    (expected,) = torch.autograd.grad(model(*args).sum(), args[2])
    compiled = torch.compile(model, backend='aot_eager_decomp_partition')
    (actual,) = torch.autograd.grad(compiled(*args).sum(), args[2])
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
