import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.aten.upsample_nearest2d_backward(x, [6, 6], [2, 3, 4, 4], scales_h=2.0)


def get_inputs():
    return [torch.randn(2, 3, 6, 6)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
