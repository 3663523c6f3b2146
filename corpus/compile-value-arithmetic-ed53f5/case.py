import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return (x + 1, format(0, "12"))


def get_inputs():
    return [torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)[1]
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)[1]
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
