import operator
import torch


class Model(torch.nn.Module):
    def forward(self, x, y, z, w):
        return operator.ipow(-3, torch.tensor([3, 0, -1]))


def get_calls():
    x = torch.randn(2)
    y = torch.randn(2)
    return [((x, y, n, bytearray(b'1')), {}) for n in (2, 3, -4)]


if __name__ == "__main__":

    def run(model):
        torch.manual_seed(1)
        args, kwargs = get_calls()[0]
        return model(*args)

    eager = Model().eval()
    model = Model().eval()
    model = torch.compile(model, backend='eager')
    expected, actual = run(eager), run(model)
    print("eager:", expected)
    print("compile:backend=eager:", actual)
    torch.testing.assert_close(actual, expected, equal_nan=True)
