import torch


class Item:
    def __lt__(self, x):
        return False


class Model(torch.nn.Module):
    def forward(self, x):
        a = []
        return (max(a, []) is a, max(Item(), x))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)[0]
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)[0]
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
