import math
import torch


class Model(torch.nn.Module):
    def forward(self, x):
        a = iter([0, 1, 1, 0, 1.0])
        return (-x, math.prod(a), a)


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
