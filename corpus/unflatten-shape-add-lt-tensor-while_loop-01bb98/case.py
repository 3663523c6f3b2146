import torch


@torch.enable_grad
def frozen():
    return torch.zeros((6, 4, 1))


class Block(torch.nn.Module):
    def forward(self, x):
        a = torch.zeros((6, 4, 2))

        def body(i, t):
            return (i + 1, t + 1)
        b, c = torch.while_loop(lambda i, t: i < 0, body, (torch.tensor(0), a))
        d, e = x
        return (c, e, frozen() * d)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Block()

    def forward(self, x, y, z, w, x2):
        a, b, c = self.layer(x2)

        def body2(i, t):
            return (i + 1, y + x)
        d, e = torch.while_loop(lambda i, t: i < 3, body2, (z, w))
        return (c, e)


def get_inputs():
    return [torch.randn(1), torch.randn(2), torch.tensor(0.0), torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    exported = torch.export.export(model, args, strict=False)
    unflattened = torch.export.unflatten(exported)
    actual = unflattened(*args)
    print("eager:", expected)
    print("converted:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
