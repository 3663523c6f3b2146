import itertools
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        x = [x[0]]
        try:
            a = itertools.tee(range(0), -1)
        except Exception:
            a = "ValueError"
        return (x, a)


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
