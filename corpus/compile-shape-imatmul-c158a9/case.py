import operator
import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        a = x * 2
        return (operator.imatmul(a, y), a)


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
    torch.testing.assert_close(actual, expected, equal_nan=True)
