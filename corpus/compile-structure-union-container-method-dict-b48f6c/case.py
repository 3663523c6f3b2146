import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        a = iter([0, 0, 1, 0, 1.0])
        b = z.union({4, 0, -1, 1, 3}, {"a": w}.keys(), {"a": x + y}.keys())
        return ({4, -1, 3}.union(range(-4), range(0), a), a, b)


def get_inputs():
    return [torch.randn(2), torch.randn(2), {-1, 0, 4}, torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[1])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[1])
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
