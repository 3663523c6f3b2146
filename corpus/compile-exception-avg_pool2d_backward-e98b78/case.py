import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.ops.aten.avg_pool2d_backward(x, y, [3, 3], [1, 1], [1], True, False, 2)


def get_inputs():
    return [torch.randn(2, 2, 2), torch.randn(2, 2, 2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model)
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
