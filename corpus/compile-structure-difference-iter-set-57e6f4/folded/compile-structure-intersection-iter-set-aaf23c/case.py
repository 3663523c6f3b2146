import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = iter([2, 0, 3, 2, -1])
        return (x + 1, {2, -1, 3, 4, 1}.intersection(a), a)


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = list(model(*args)[2])
    compiled = torch.compile(model, backend='eager')
    actual = list(compiled(*args)[2])
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
