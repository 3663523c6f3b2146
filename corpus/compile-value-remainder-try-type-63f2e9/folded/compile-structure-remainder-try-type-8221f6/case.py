import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        try:
            a = b'Aa' % [x + y]
        except Exception as error:
            a = type(error).__name__
        return a


def get_inputs():
    return [torch.randn(2), torch.randn(2)]


if __name__ == "__main__":
    model = Model().eval()
    torch.manual_seed(1)
    args = tuple(get_inputs())
    expected = model(*args)
    compiled = torch.compile(model, backend='eager')
    actual = compiled(*args)
    print("eager:", expected)
    print("converted:", actual)
    assert repr(actual) == repr(expected)
